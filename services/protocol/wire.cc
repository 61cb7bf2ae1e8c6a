#include "services/protocol/wire.h"

namespace gyre {

bool Fields::SkipValue(uint32_t tag) {
  google::protobuf::io::CodedInputStream input(Rest(), static_cast<int>(message_.size() - end_));
  if (!WireFormat::SkipField(&input, tag)) return false;
  end_ += input.CurrentPosition();
  return true;
}

void NestedField::WriteLongSize(size_t size) {
  std::array<uint8_t, 10> length{};
  const uint8_t* end = WireFormat::WriteUInt64NoTagToArray(size, length.data());
  encoded_.replace(start_ - 1, 1, reinterpret_cast<char*>(length.data()), end - length.data());
}

void AppendSized(std::string& encoded, const google::protobuf::MessageLite& message) {
  const size_t start = encoded.size();
  encoded.resize(start + message.GetCachedSize());
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(encoded.data() + start));
}

void AppendField(std::string& encoded, int field, const google::protobuf::MessageLite& value) {
  encoded.append(ShortMessage().Length(field, value.ByteSizeLong()).encoded());
  AppendSized(encoded, value);
}

}  // namespace gyre
