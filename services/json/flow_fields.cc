#include "services/json/flow_fields.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/duration.h"
#include "services/common/max_attempts.h"
#include "services/common/text.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

struct NamedPeriod {
  const char* name;
  absl::Duration length;
};

constexpr std::array<NamedPeriod, 4> kPeriods = {{{"s", absl::Seconds(1)},
                                                  {"m", absl::Minutes(1)},
                                                  {"h", absl::Hours(1)},
                                                  {"d", absl::Hours(24)}}};

absl::StatusOr<uint32_t> ParseCount(const std::string& text) {
  if (text.empty() || !std::ranges::all_of(text, absl::ascii_isdigit)) {
    return absl::InvalidArgumentError(Quoted(text) + " is not a whole number above 0");
  }
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count)) return count;
  return absl::InvalidArgumentError(Quoted(text) + " is too large");
}

absl::StatusOr<absl::Duration> ParsePeriod(const std::string& text) {
  for (const NamedPeriod& period : kPeriods) {
    if (period.name == text) return period.length;
  }
  if (absl::StatusOr<absl::Duration> length = ParseDuration(text); length.ok()) return length;
  return absl::InvalidArgumentError(
      Quoted(text) + " is not a period; write s, m, h, d or a duration, as in 20/s or 100/15m");
}

absl::Status ReadDuration(const std::string& text, google::protobuf::Duration& field) {
  const absl::StatusOr<absl::Duration> duration = ParseDuration(text);
  if (duration.ok()) SetDuration(field, *duration);
  return duration.status();
}

}  // namespace

absl::StatusOr<v1::Rate> ParseRate(const std::string& text) {
  const size_t slash = text.find('/');
  if (slash == std::string::npos) {
    return absl::InvalidArgumentError(Quoted(text) +
                                      " is not N/PERIOD; write a rate like 20/s or 100/15m");
  }
  const absl::StatusOr<uint32_t> starts = ParseCount(text.substr(0, slash));
  if (!starts.ok()) return starts.status();
  const absl::StatusOr<absl::Duration> period = ParsePeriod(text.substr(slash + 1));
  if (!period.ok()) return period.status();
  v1::Rate rate;
  rate.set_starts(*starts);
  SetDuration(*rate.mutable_period(), *period);
  return rate;
}

std::string RateText(const v1::Rate& rate) {
  const auto* const named =
      std::ranges::find(kPeriods, ToDuration(rate.period()), &NamedPeriod::length);
  return absl::StrCat(rate.starts(), "/",
                      named != kPeriods.end() ? named->name : DurationText(rate.period()));
}

std::string DurationText(const google::protobuf::Duration& duration) {
  return absl::FormatDuration(ToDuration(duration));
}

absl::Status SetConcurrency(const std::string& text, v1::Limit& limit) {
  const absl::StatusOr<uint32_t> count = ParseCount(text);
  if (count.ok()) limit.set_concurrency(*count);
  return count.status();
}

absl::Status SetRate(const std::string& text, v1::Limit& limit) {
  const absl::StatusOr<v1::Rate> rate = ParseRate(text);
  if (rate.ok()) *limit.mutable_rate() = *rate;
  return rate.status();
}

absl::Status SetBurst(const std::string& text, v1::Limit& limit) {
  const absl::StatusOr<uint32_t> count = ParseCount(text);
  if (count.ok()) limit.set_burst(*count);
  return count.status();
}

absl::Status SetWeight(const std::string& text, v1::GroupSettings& group) {
  const absl::StatusOr<uint32_t> count = ParseCount(text);
  if (count.ok()) group.set_weight(*count);
  return count.status();
}

absl::Status SetKindMaxAttempts(const std::string& text, v1::KindSettings& kind) {
  const absl::StatusOr<uint32_t> attempts = ParseMaxAttempts(text);
  if (attempts.ok()) kind.set_max_attempts(*attempts);
  return attempts.status();
}

absl::Status SetKindBackoff(const std::string& text, v1::KindSettings& kind) {
  return ReadDuration(text, *kind.mutable_backoff());
}

absl::Status SetKindMaxBackoff(const std::string& text, v1::KindSettings& kind) {
  return ReadDuration(text, *kind.mutable_max_backoff());
}

absl::Status SetKindTimeout(const std::string& text, v1::KindSettings& kind) {
  return ReadDuration(text, *kind.mutable_timeout());
}

absl::Status SetKindMaxCrashes(const std::string& text, v1::KindSettings& kind) {
  const absl::StatusOr<uint32_t> count = ParseCount(text);
  if (count.ok()) kind.set_max_crashes(*count);
  return count.status();
}

}  // namespace gyre
