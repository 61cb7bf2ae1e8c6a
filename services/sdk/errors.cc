#include "services/sdk/internal/errors.h"

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/cord.h"
#include "services/sdk/internal/error_site.h"

namespace gyre {
namespace {

constexpr char kPermanent[] = "gyre/permanent";
constexpr char kRetryAfter[] = "gyre/retry-after";
constexpr char kSnooze[] = "gyre/snooze";
constexpr char kStepFailure[] = "gyre/step-failure";
constexpr char kReceiveTimeout[] = "gyre/receive-timeout";
constexpr char kCancellation[] = "gyre/cancellation";

// In the order of SnoozeScope.
constexpr std::array<std::string_view, 3> kScopeNames = {"job", "group", "kind"};

absl::Status ErrorWithPayload(std::string_view message, const char* type_url,
                              const std::string& value) {
  absl::Status error = absl::UnknownError(std::string(message));
  error.SetPayload(type_url, absl::Cord(value));
  return error;
}

// The code alone would not do: a handler gets the same codes from its own timeouts and sockets.
absl::Status PermanentWithPayload(absl::StatusCode code, std::string_view message,
                                  const char* type_url) {
  absl::Status error(code, std::string(message));
  error.SetPayload(kPermanent, absl::Cord());
  error.SetPayload(type_url, absl::Cord());
  return error;
}

}  // namespace

absl::Status Permanent(std::string_view error) {
  NoteErrorSite(error);
  return ErrorWithPayload(error, kPermanent, "");
}

absl::Status RetryAfter(absl::Duration delay, std::string_view error) {
  NoteErrorSite(error);
  return ErrorWithPayload(error, kRetryAfter, absl::FormatDuration(delay));
}

absl::Status Snooze(absl::Duration delay, SnoozeScope scope) {
  const std::string name(kScopeNames.at(static_cast<size_t>(scope)));
  absl::Status error =
      ErrorWithPayload("the handler snoozed its " + name + " for " + absl::FormatDuration(delay),
                       kRetryAfter, absl::FormatDuration(delay));
  error.SetPayload(kSnooze, absl::Cord(name));
  return error;
}

bool IsPermanent(const absl::Status& error) { return error.GetPayload(kPermanent).has_value(); }

std::optional<absl::Duration> RetryDelay(const absl::Status& error) {
  const auto text = error.GetPayload(kRetryAfter);
  absl::Duration delay;
  if (!text.has_value() || !absl::ParseDuration(std::string(*text), &delay)) return {};
  return delay;
}

std::optional<SnoozeScope> ScopeOfSnooze(const absl::Status& error) {
  const auto name = error.GetPayload(kSnooze);
  return name.has_value() ? ParseSnoozeScope(std::string(*name)) : std::nullopt;
}

std::optional<SnoozeScope> ParseSnoozeScope(std::string_view name) {
  const auto found = std::ranges::find(kScopeNames, name);
  if (found == kScopeNames.end()) return {};
  return static_cast<SnoozeScope>(found - kScopeNames.begin());
}

absl::Status StepFailureError(std::string_view message) {
  return PermanentWithPayload(absl::StatusCode::kUnknown, message, kStepFailure);
}

absl::Status ReceiveTimeoutError(std::string_view message) {
  return PermanentWithPayload(absl::StatusCode::kDeadlineExceeded, message, kReceiveTimeout);
}

absl::Status CancellationError() {
  return PermanentWithPayload(absl::StatusCode::kCancelled, "the job is being cancelled",
                              kCancellation);
}

bool IsStepFailure(const absl::Status& error) { return error.GetPayload(kStepFailure).has_value(); }

bool IsReceiveTimeout(const absl::Status& error) {
  return error.GetPayload(kReceiveTimeout).has_value();
}

bool IsCancellation(const absl::Status& error) {
  return error.GetPayload(kCancellation).has_value();
}

}  // namespace gyre
