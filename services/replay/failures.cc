#include "services/replay/failures.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"
#include "services/protocol/times.h"
#include "services/sdk/internal/errors.h"

namespace gyre::replay {
namespace {

constexpr char kCauses[] = "gyre/causes";

v1::SnoozeScope MessageOf(SnoozeScope scope) {
  switch (scope) {
    case SnoozeScope::kGroup:
      return v1::SNOOZE_SCOPE_GROUP;
    case SnoozeScope::kKind:
      return v1::SNOOZE_SCOPE_KIND;
    case SnoozeScope::kJob:
      break;
  }
  return v1::SNOOZE_SCOPE_JOB;
}

}  // namespace

void AttachCauses(const Causes& causes, absl::Status& error) {
  error.SetPayload(
      kCauses, absl::Cord(absl::StrCat(causes.begun, " ", absl::StrJoin(causes.positions, " "))));
}

std::optional<Causes> CausesOf(const absl::Status& error) {
  const auto payload = error.GetPayload(kCauses);
  if (!payload.has_value()) return std::nullopt;
  const std::vector<std::string> numbers = absl::StrSplit(std::string(*payload), ' ');
  Causes causes;
  if (!absl::SimpleAtoi(numbers[0], &causes.begun)) return std::nullopt;
  for (size_t i = 1; i < numbers.size(); ++i) {
    if (!absl::SimpleAtoi(numbers[i], &causes.positions.emplace_back())) return std::nullopt;
  }
  return causes;
}

std::string TextOf(const absl::Status& error) {
  const std::string text(error.message());
  return IsUtf8(text) ? text : Printable(text);
}

v1::Outcome FailureOf(const absl::Status& error) {
  v1::Outcome outcome;
  v1::Failure& failure = *outcome.mutable_failure();
  failure.set_error(TextOf(error));
  failure.set_permanent(IsPermanent(error));
  if (const std::optional<absl::Duration> delay = RetryDelay(error)) {
    SetDuration(*failure.mutable_retry_after(), *delay);
  }
  if (const std::optional<SnoozeScope> scope = ScopeOfSnooze(error)) {
    failure.set_snooze(MessageOf(*scope));
  }
  return outcome;
}

}  // namespace gyre::replay
