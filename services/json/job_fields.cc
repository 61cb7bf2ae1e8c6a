#include "services/json/job_fields.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/duration.h"
#include "services/common/max_attempts.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

absl::Status ReadPositive(const std::string& text, google::protobuf::Duration& field) {
  const absl::StatusOr<absl::Duration> duration = ParseDuration(text);
  if (!duration.ok()) return duration.status();
  if (*duration == absl::ZeroDuration()) return absl::InvalidArgumentError("must be more than 0");
  SetDuration(field, *duration);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<absl::Time> ParseTime(const std::string& text) {
  absl::Time time;
  // The second form is what `date --rfc-3339` prints.
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d %H:%M:%E*S%Ez"}) {
    if (!absl::ParseTime(format, text, &time, nullptr)) continue;
    const absl::civil_year_t year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
    if (year >= 1 && year <= 9999) return time;
  }
  return absl::InvalidArgumentError(
      Quoted(text) +
      " is not an RFC 3339 time; write one like 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00");
}

absl::Status SetDelay(const std::string& text, v1::JobSpec& job) {
  const absl::StatusOr<absl::Duration> delay = ParseDuration(text);
  if (delay.ok()) SetDuration(*job.mutable_delay(), *delay);
  return delay.status();
}

absl::Status SetAt(const std::string& text, v1::JobSpec& job) {
  const absl::StatusOr<absl::Time> time = ParseTime(text);
  if (!time.ok()) return time.status();
  // Not SetTime, which has neither nanoseconds nor times before 1970.
  const timespec at = absl::ToTimespec(*time);
  job.mutable_at()->set_seconds(at.tv_sec);
  job.mutable_at()->set_nanos(static_cast<int32_t>(at.tv_nsec));
  return absl::OkStatus();
}

absl::Status SetPriority(const std::string& text, v1::JobSpec& job) {
  int priority = 0;
  if (!absl::SimpleAtoi(text, &priority) || priority < -kMaxPriority || priority > kMaxPriority) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not a whole number from ",
                                                   -kMaxPriority, " to ", kMaxPriority));
  }
  job.set_priority(priority);
  return absl::OkStatus();
}

absl::Status SetMaxAttempts(const std::string& text, v1::JobSpec& job) {
  const absl::StatusOr<uint32_t> attempts = ParseMaxAttempts(text);
  if (attempts.ok()) job.set_max_attempts(*attempts);
  return attempts.status();
}

absl::Status SetTimeout(const std::string& text, v1::JobSpec& job) {
  return ReadPositive(text, *job.mutable_timeout());
}

absl::Status SetDebounceKey(const std::string& text, v1::JobSpec& job) {
  job.mutable_debounce()->set_key(text);
  return text.empty() ? absl::InvalidArgumentError("is empty") : absl::OkStatus();
}

absl::Status SetWindow(const std::string& text, v1::JobSpec& job) {
  return ReadPositive(text, *job.mutable_debounce()->mutable_window());
}

absl::Status SetMaxWait(const std::string& text, v1::JobSpec& job) {
  return ReadPositive(text, *job.mutable_debounce()->mutable_max_wait());
}

absl::Status SetExpiry(const std::string& text, v1::JobSpec& job) {
  return ReadPositive(text, *job.mutable_expire_after());
}

absl::Status AddMetadata(const std::string& name, const std::string& value, v1::JobSpec& job) {
  if (!IsUtf8(name) || !IsUtf8(value)) {
    return absl::InvalidArgumentError(Quoted(name) + " or its value is not UTF-8");
  }
  if (!job.mutable_metadata()->insert({name, value}).second) {
    return absl::InvalidArgumentError(Quoted(name) + " is given twice");
  }
  return absl::OkStatus();
}

}  // namespace gyre
