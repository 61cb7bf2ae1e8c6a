// A JobSpec that stays encoded; wire.h says why.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

// Borrows its bytes. Any thread may use it.
class SpecView {
 public:
  // Returns false if it is malformed.
  [[nodiscard]] bool Read(std::string_view encoded);

  std::string_view encoded() const { return {bytes_, size_}; }
  std::string_view kind() const { return Text(kind_); }
  std::string_view key() const { return Text(key_); }
  std::string_view payload() const { return Text(payload_); }
  std::string_view idempotency_key() const { return Text(idempotency_key_); }
  std::string_view group() const { return Text(group_); }
  int priority() const { return priority_; }
  uint32_t max_attempts() const { return max_attempts_; }
  bool has_start() const { return has_start_; }
  bool has_timeout() const { return has_timeout_; }
  bool has_metadata() const { return has_metadata_; }
  bool has_debounce() const { return has_debounce_; }
  bool has_expire_after() const { return has_expire_after_; }
  // What is encoded on either side of the payload's field.
  std::string_view before_payload() const { return {bytes_, payload_field_.start}; }
  std::string_view after_payload() const {
    return encoded().substr(payload_field_.start + payload_field_.size);
  }

  // The rest walk the bytes again.
  google::protobuf::Duration timeout() const;
  google::protobuf::Duration expire_after() const;
  v1::Debounce debounce() const;
  void ForEachMetadatum(
      absl::FunctionRef<void(std::string_view name, std::string_view value)> visit) const;
  // Entries that `metadata` has already win.
  void AddMetadataTo(google::protobuf::Map<std::string, std::string>& metadata) const;
  v1::JobSpec Decoded() const;

 private:
  friend class Spec;

  struct Span {
    uint32_t start = 0;
    uint32_t size = 0;
  };

  template <typename Message>
  Message DecodeField(int field) const;
  std::string_view Text(Span span) const { return {bytes_ + span.start, span.size}; }

  const char* bytes_ = nullptr;
  uint32_t size_ = 0;
  Span kind_;
  Span key_;
  Span payload_;
  Span payload_field_;
  Span idempotency_key_;
  Span group_;
  uint32_t max_attempts_ = 0;
  int8_t priority_ = 0;
  bool has_start_ = false;
  bool has_timeout_ = false;
  bool has_metadata_ = false;
  bool has_debounce_ = false;
  bool has_expire_after_ = false;
};

// Owns its bytes, which its copies share.
class Spec : public SpecView {
 public:
  Spec() = default;
  explicit Spec(const v1::JobSpec& job);
  // `shared` has none of the other three, and each key is within its limit.
  Spec(const SpecView& shared, std::string_view payload, std::string_view key = {},
       std::string_view idempotency_key = {});

  [[nodiscard]] bool Read(std::string_view encoded);

 private:
  // Writes the field at the end, unless it is empty, and returns where its value is.
  Span Append(int field, std::string_view value);

  // NOLINTNEXTLINE(modernize-avoid-c-arrays): the bytes and their count are one allocation.
  std::shared_ptr<char[]> owned_;
};

}  // namespace gyre
