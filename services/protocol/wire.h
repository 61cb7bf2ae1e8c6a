// Reads and extends encoded Protobuf messages one field at a time.
//
// A decoded message is a dozen small objects, and each is a cache miss once it has waited for a
// commit. So what comes in bulk is read straight into plain types, and written straight from them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/message_lite.h"
#include "google/protobuf/wire_format_lite.h"

namespace gyre {

using WireFormat = google::protobuf::internal::WireFormatLite;

// Walks the fields of a message, which must outlive it, in the order that they were written.
class Fields {
 public:
  explicit Fields(std::string_view message) : message_(message) {}

  // Returns false at the end, and at anything malformed.
  bool Next() {
    start_ = end_;
    if (!ok_ || end_ == message_.size()) return false;
    uint64_t tag = 0;
    ok_ = ReadVarint(tag) && tag <= UINT32_MAX && tag >> 3 != 0 && ReadValue(tag);
    return ok_;
  }
  bool ok() const { return ok_; }

  int field() const { return field_; }
  // 0 unless it is a varint or a fixed64.
  uint64_t number() const { return number_; }
  // Whether it has a length, as a string or a message does.
  bool has_bytes() const { return bytes_.data() != nullptr; }
  std::string_view bytes() const { return bytes_; }
  // Where it starts in the message, with its tag, and where it ends.
  size_t start() const { return start_; }
  size_t end() const { return end_; }

 private:
  // The library's own reader takes several times as long, in calls that cannot be inlined.
  bool ReadVarint(uint64_t& value) {
    for (int shift = 0; shift < 64 && end_ < message_.size(); shift += 7) {
      const auto byte = static_cast<uint8_t>(message_[end_++]);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool ReadValue(uint32_t tag) {
    field_ = WireFormat::GetTagFieldNumber(tag);
    number_ = 0;
    bytes_ = {};
    uint64_t size = 0;
    switch (WireFormat::GetTagWireType(tag)) {
      case WireFormat::WIRETYPE_VARINT:
        return ReadVarint(number_);
      case WireFormat::WIRETYPE_FIXED64:
        if (message_.size() - end_ < sizeof(number_)) return false;
        google::protobuf::io::CodedInputStream::ReadLittleEndian64FromArray(Rest(), &number_);
        end_ += sizeof(number_);
        return true;
      case WireFormat::WIRETYPE_LENGTH_DELIMITED:
        if (!ReadVarint(size) || size > message_.size() - end_) return false;
        bytes_ = {message_.data() + end_, size};
        end_ += size;
        return true;
      default:
        return SkipValue(tag);
    }
  }

  bool SkipValue(uint32_t tag);
  const uint8_t* Rest() const { return reinterpret_cast<const uint8_t*>(message_.data()) + end_; }

  const std::string_view message_;
  size_t start_ = 0;
  size_t end_ = 0;
  int field_ = 0;
  uint64_t number_ = 0;
  std::string_view bytes_;
  bool ok_ = true;
};

// Encodes a few numbers on the stack. Going past its room aborts.
class ShortMessage {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): with the default, ShortMessage() would clear it.
  ShortMessage() {}

  ShortMessage& Varint(int field, uint64_t value) {
    return Ends(WireFormat::WriteUInt64ToArray(field, value, Room(kMaxFieldBytes)));
  }
  ShortMessage& Fixed64(int field, uint64_t value) {
    return Ends(WireFormat::WriteFixed64ToArray(field, value, Room(kMaxFieldBytes)));
  }
  // The start of a field of `size` bytes, which must follow.
  ShortMessage& Length(int field, size_t size) {
    uint8_t* const next = WireFormat::WriteTagToArray(field, WireFormat::WIRETYPE_LENGTH_DELIMITED,
                                                      Room(kMaxFieldBytes));
    return Ends(WireFormat::WriteUInt64NoTagToArray(size, next));
  }
  ShortMessage& Message(int field, const ShortMessage& value) {
    Length(field, value.size_);
    return Ends(std::copy_n(value.bytes_.data(), value.size_, Room(value.size_)));
  }

  std::string_view encoded() const { return {reinterpret_cast<const char*>(bytes_.data()), size_}; }

 private:
  static constexpr size_t kMaxFieldBytes = 15;

  uint8_t* Room(size_t size) {
    if (size > bytes_.size() - size_) std::abort();
    return bytes_.data() + size_;
  }
  ShortMessage& Ends(const uint8_t* end) {
    size_ = end - bytes_.data();
    return *this;
  }

  size_t size_ = 0;
  std::array<uint8_t, 80> bytes_;  // Unset past size_: clearing it would cost more than its use.
};

// Each adds a field to an encoded message. A repeated field gains an element, and a message that
// was there already is merged with the new one.
void AppendField(std::string& encoded, int field, const google::protobuf::MessageLite& value);
inline void AppendField(std::string& encoded, int field, std::string_view value) {
  encoded.append(ShortMessage().Length(field, value.size()).encoded()).append(value);
}
inline void AppendFieldOfParts(std::string& encoded, int field,
                               std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  encoded.append(ShortMessage().Length(field, size).encoded());
  for (const std::string_view part : parts) encoded.append(part);
}
inline void AppendVarint(std::string& encoded, int field, uint64_t value) {
  encoded.append(ShortMessage().Varint(field, value).encoded());
}

// A field whose value is all that is appended to `encoded` while this lives.
class NestedField {
 public:
  NestedField(std::string& encoded, int field)
      : encoded_(encoded.append(ShortMessage().Length(field, 0).encoded())),
        start_(encoded.size()) {}
  NestedField(const NestedField&) = delete;
  NestedField& operator=(const NestedField&) = delete;
  ~NestedField() {
    const size_t size = encoded_.size() - start_;
    encoded_[start_ - 1] = static_cast<char>(size);
    if (size >= 0x80) WriteLongSize(size);
  }

 private:
  void WriteLongSize(size_t size);

  std::string& encoded_;
  const size_t start_;
};

// Appends the fields of a message whose ByteSizeLong has been called since it last changed.
void AppendSized(std::string& encoded, const google::protobuf::MessageLite& message);

[[nodiscard]] inline bool Decode(std::string_view encoded, google::protobuf::MessageLite& message) {
  return message.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()));
}

}  // namespace gyre
