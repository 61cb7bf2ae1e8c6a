#include "services/protocol/limits.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

// Far enough for any use, and near enough that a due time stays a valid Timestamp.
constexpr int64_t kMaxDurationSeconds = int64_t{1000} * 366 * 24 * 3600;

bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' || c == ':' ||
         c == '-';
}

// A handler in the kernel can put any bytes into a string, which Protobuf would not read back.
absl::Status CheckText(const char* what, const std::string& text, size_t limit) {
  if (text.size() > limit) return TooManyBytes(what, text.size(), limit);
  if (IsUtf8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the ", what, " is not UTF-8"));
}

bool InRange(const google::protobuf::Duration& duration) {
  return duration.seconds() >= 0 && duration.seconds() <= kMaxDurationSeconds &&
         duration.nanos() >= 0;
}

bool IsPositive(const google::protobuf::Duration& duration) {
  return InRange(duration) && (duration.seconds() != 0 || duration.nanos() != 0);
}

absl::Status CheckTimes(const v1::JobSpec& job) {
  if (!InRange(job.delay())) {
    return absl::InvalidArgumentError("the delay is not from 0 to 1,000 years");
  }
  if (job.at().seconds() > kEndOfYear9999) {
    return absl::InvalidArgumentError("the time to start at is past the year 9999");
  }
  if (job.has_timeout() && !IsPositive(job.timeout())) {
    return absl::InvalidArgumentError("the timeout must be above 0, and at most 1,000 years");
  }
  if (!job.has_expire_after()) return absl::OkStatus();
  if (!IsPositive(job.expire_after())) {
    return absl::InvalidArgumentError("the expiry must be above 0, and at most 1,000 years");
  }
  if (ToDuration(job.expire_after()) <=
      std::max(ToDuration(job.delay()), ToDuration(job.debounce().window()))) {
    return absl::InvalidArgumentError(
        "the job would expire before its delay or its debounce window has passed");
  }
  return absl::OkStatus();
}

absl::Status CheckDebounce(const v1::JobSpec& job) {
  const v1::Debounce& debounce = job.debounce();
  if (debounce.key().empty()) return absl::InvalidArgumentError("a debounce needs a key");
  if (!IsPositive(debounce.window())) {
    return absl::InvalidArgumentError("a debounce needs a window above 0, and at most 1,000 years");
  }
  if (debounce.has_max_wait() &&
      (!InRange(debounce.max_wait()) ||
       ToDuration(debounce.max_wait()) < ToDuration(debounce.window()))) {
    return absl::InvalidArgumentError(
        "a debounce's longest wait must be at least its window, and at most 1,000 years");
  }
  if (job.start_case() != v1::JobSpec::START_NOT_SET) {
    return absl::InvalidArgumentError("a debounced job cannot have a delay or a time as well");
  }
  if (!job.idempotency_key().empty()) {
    return absl::InvalidArgumentError(
        "a debounced job cannot have an idempotency key, since later submissions replace its "
        "payload");
  }
  return CheckText("debounce key", debounce.key(), kMaxKeyBytes);
}

absl::Status CheckEffects(const v1::Success& success, const Limits& limits) {
  if (success.follow_ups_size() > kMaxEffects || success.events_size() > kMaxEffects) {
    return absl::InvalidArgumentError(absl::StrCat("the job is over the limit of ", kMaxEffects,
                                                   " follow-ups, or of as many events"));
  }
  size_t bytes = 0;
  for (const std::string& event : success.events()) bytes += event.size();
  if (bytes > limits.max_payload_bytes) {
    return PayloadTooLarge("list of events", bytes, limits);
  }
  bytes = 0;
  for (const v1::JobSpec& job : success.follow_ups()) {
    if (const absl::Status status = CheckJob(job, limits); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("in a follow-up, ", status.message()));
    }
    bytes += job.ByteSizeLong();
  }
  const size_t limit = limits.max_follow_up_bytes();
  return bytes > limit ? TooManyBytes("list of follow-ups", bytes, limit) : absl::OkStatus();
}

}  // namespace

std::string ErrorText(const std::string& error) {
  if (IsUtf8(error)) return FrontAsUtf8(error, kMaxErrorBytes);
  return FrontAsUtf8(Printable(error.substr(0, kMaxErrorBytes)), kMaxErrorBytes);
}

absl::Status TooManyBytes(const char* what, size_t bytes, size_t limit) {
  return absl::InvalidArgumentError(
      absl::StrCat("the ", what, " has ", bytes, " bytes, over the limit of ", limit));
}

absl::Status PayloadTooLarge(const char* what, size_t bytes, const Limits& limits) {
  return absl::InvalidArgumentError(
      absl::StrCat(TooManyBytes(what, bytes, limits.max_payload_bytes).message(),
                   "; the server's --max-payload raises it"));
}

absl::Status CheckName(const char* what, const std::string& name) {
  if (!name.empty() && name.size() <= kMaxKindLength &&
      std::ranges::all_of(name, IsNameCharacter)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("the ", what, " ", Quoted(name), " is not 1 to ",
                                                 kMaxKindLength, " characters of [A-Za-z0-9_.:-]"));
}

absl::Status CheckNewKind(const std::string& kind) {
  if (!IsReservedKind(kind)) return CheckName("kind", kind);
  return absl::InvalidArgumentError(
      absl::StrCat("the kind ", Quoted(kind), " starts with \"gyre.\", which is reserved"));
}

absl::Status CheckActor(const std::string& kind, const std::string& key) {
  absl::Status status = CheckName("kind", kind);
  status.Update(CheckText("key", key, kMaxKeyBytes));
  return status;
}

absl::Status CheckGroup(const std::string& group) {
  return CheckText("group", group, kMaxKeyBytes);
}

absl::Status CheckJob(const v1::JobSpec& job, const Limits& limits) {
  if (job.payload().size() > limits.max_payload_bytes) {
    return PayloadTooLarge("payload", job.payload().size(), limits);
  }
  if (job.priority() < -kMaxPriority || job.priority() > kMaxPriority) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the priority ", job.priority(), " is not from -", kMaxPriority, " to ", kMaxPriority));
  }
  size_t metadata_bytes = 0;
  for (const auto& [name, value] : job.metadata()) metadata_bytes += name.size() + value.size();
  if (metadata_bytes > kMaxMetadataBytes) {
    return TooManyBytes("metadata", metadata_bytes, kMaxMetadataBytes);
  }
  if (job.idempotency_key().starts_with(kCallKeyPrefix)) {
    return absl::InvalidArgumentError(absl::StrCat("the idempotency key starts with \"",
                                                   kCallKeyPrefix, "\", which is reserved"));
  }
  absl::Status status = CheckNewKind(job.kind());
  status.Update(CheckText("key", job.key(), kMaxKeyBytes));
  status.Update(CheckText("idempotency key", job.idempotency_key(), kMaxKeyBytes));
  status.Update(CheckGroup(job.group()));
  if (job.has_debounce()) status.Update(CheckDebounce(job));
  status.Update(CheckTimes(job));
  return status;
}

absl::Status CheckSuccess(const v1::Success& success, bool keyed, const Limits& limits) {
  if (success.result().size() > limits.max_payload_bytes) {
    return PayloadTooLarge("result", success.result().size(), limits);
  }
  if (success.restart().size() > limits.max_payload_bytes) {
    return PayloadTooLarge("payload to restart with", success.restart().size(), limits);
  }
  if (success.state().size() > limits.max_payload_bytes) {
    return PayloadTooLarge("state", success.state().size(), limits);
  }
  if (!keyed && (!success.state().empty() || !success.events().empty())) {
    return absl::InvalidArgumentError("a job without a key has no state and no events");
  }
  return CheckEffects(success, limits);
}

}  // namespace gyre
