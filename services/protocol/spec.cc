#include "services/protocol/spec.h"

#include <tuple>

#include "services/protocol/wire.h"

namespace gyre {

using v1::JobSpec;

bool SpecView::Read(std::string_view encoded) {
  *this = {};
  bytes_ = encoded.data();
  size_ = payload_field_.start = encoded.size();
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
        payload_field_ = {static_cast<uint32_t>(fields.start()),
                          static_cast<uint32_t>(fields.end() - fields.start())};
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
      case JobSpec::kGroupFieldNumber:
        group_ = span;
        break;
      case JobSpec::kDebounceFieldNumber:
        has_debounce_ = true;
        break;
      case JobSpec::kExpireAfterFieldNumber:
        has_expire_after_ = true;
        break;
      default:
        break;
    }
  }
  return fields.ok();
}

template <typename Message>
Message SpecView::DecodeField(int field) const {
  Message message;
  for (Fields fields(encoded()); fields.Next();) {
    if (fields.field() == field) std::ignore = Decode(fields.bytes(), message);
  }
  return message;
}

google::protobuf::Duration SpecView::timeout() const {
  return DecodeField<google::protobuf::Duration>(JobSpec::kTimeoutFieldNumber);
}

google::protobuf::Duration SpecView::expire_after() const {
  return DecodeField<google::protobuf::Duration>(JobSpec::kExpireAfterFieldNumber);
}

v1::Debounce SpecView::debounce() const {
  return DecodeField<v1::Debounce>(JobSpec::kDebounceFieldNumber);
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

Spec::Spec(const SpecView& shared, std::string_view payload, std::string_view key,
           std::string_view idempotency_key)
    : SpecView(shared) {
  // A tag and a length, for each of the three.
  constexpr size_t kHeadsBytes = 6 + 3 + 3;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  owned_ = std::make_shared_for_overwrite<char[]>(size_ + payload.size() + key.size() +
                                                  idempotency_key.size() + kHeadsBytes);
  shared.encoded().copy(owned_.get(), size_);
  bytes_ = owned_.get();
  key_ = Append(JobSpec::kKeyFieldNumber, key);
  idempotency_key_ = Append(JobSpec::kIdempotencyKeyFieldNumber, idempotency_key);
  payload_field_.start = size_;
  payload_ = Append(JobSpec::kPayloadFieldNumber, payload);
  payload_field_.size = size_ - payload_field_.start;
}

SpecView::Span Spec::Append(int field, std::string_view value) {
  if (value.empty()) return {};
  auto* next = reinterpret_cast<uint8_t*>(owned_.get() + size_);
  next = WireFormat::WriteTagToArray(field, WireFormat::WIRETYPE_LENGTH_DELIMITED, next);
  next = WireFormat::WriteUInt32NoTagToArray(value.size(), next);
  const Span span{static_cast<uint32_t>(reinterpret_cast<char*>(next) - bytes_),
                  static_cast<uint32_t>(value.size())};
  value.copy(reinterpret_cast<char*>(next), value.size());
  size_ = span.start + span.size;
  return span;
}

bool Spec::Read(std::string_view encoded) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  owned_ = std::make_shared_for_overwrite<char[]>(encoded.size());
  encoded.copy(owned_.get(), encoded.size());
  return SpecView::Read({owned_.get(), encoded.size()});
}

}  // namespace gyre
