#include "services/protocol/spec.h"

#include <tuple>

#include "services/protocol/wire.h"

namespace gyre {

using v1::JobSpec;

bool SpecView::Read(std::string_view encoded) {
  *this = {};
  bytes_ = encoded.data();
  size_ = encoded.size();
  Fields fields(encoded);
  while (fields.Next()) {
    const auto size = static_cast<uint32_t>(fields.bytes().size());
    const Span span{static_cast<uint32_t>(fields.end()) - size, size};
    switch (fields.field()) {
      case JobSpec::kKindFieldNumber:
        kind_ = span;
        break;
      case JobSpec::kKeyFieldNumber:
        key_ = span;
        break;
      case JobSpec::kPayloadFieldNumber:
        payload_ = span;
        break;
      case JobSpec::kIdempotencyKeyFieldNumber:
        idempotency_key_ = span;
        break;
      case JobSpec::kPriorityFieldNumber:
        priority_ = static_cast<int8_t>(WireFormat::ZigZagDecode32(fields.number()));
        break;
      case JobSpec::kMaxAttemptsFieldNumber:
        max_attempts_ = fields.number();
        break;
      case JobSpec::kDelayFieldNumber:
      case JobSpec::kAtFieldNumber:
        has_start_ = true;
        break;
      case JobSpec::kTimeoutFieldNumber:
        has_timeout_ = true;
        break;
      case JobSpec::kMetadataFieldNumber:
        has_metadata_ = true;
        break;
      default:
        break;
    }
  }
  return fields.ok();
}

google::protobuf::Duration SpecView::timeout() const {
  google::protobuf::Duration timeout;
  for (Fields fields(encoded()); fields.Next();) {
    if (fields.field() == JobSpec::kTimeoutFieldNumber)
      std::ignore = Decode(fields.bytes(), timeout);
  }
  return timeout;
}

void SpecView::ForEachMetadatum(
    absl::FunctionRef<void(std::string_view, std::string_view)> visit) const {
  if (!has_metadata_) return;
  for (Fields fields(encoded()); fields.Next();) {
    if (fields.field() != JobSpec::kMetadataFieldNumber) continue;
    // An entry of a map is a message whose first field is its key.
    std::string_view name, value;
    for (Fields entry(fields.bytes()); entry.Next();) {
      (entry.field() == 1 ? name : value) = entry.bytes();
    }
    visit(name, value);
  }
}

void SpecView::AddMetadataTo(google::protobuf::Map<std::string, std::string>& metadata) const {
  ForEachMetadatum([&metadata](std::string_view name, std::string_view value) {
    metadata.insert({std::string(name), std::string(value)});
  });
}

JobSpec SpecView::Decoded() const {
  JobSpec job;
  // Every spec was encoded from a job that had passed its checks.
  std::ignore = Decode(encoded(), job);
  return job;
}

Spec::Spec(const JobSpec& job) { std::ignore = Read(job.SerializeAsString()); }

bool Spec::Read(std::string_view encoded) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  owned_ = std::make_shared_for_overwrite<char[]>(encoded.size());
  encoded.copy(owned_.get(), encoded.size());
  return SpecView::Read({owned_.get(), encoded.size()});
}

}  // namespace gyre
