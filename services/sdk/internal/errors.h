// The other side of the SDK's errors: reads those that a handler makes, and makes those that a
// handler reads. Not public.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "services/sdk/job.h"

namespace gyre {

bool IsPermanent(const absl::Status& error);
// A snooze has one too.
std::optional<absl::Duration> RetryDelay(const absl::Status& error);
std::optional<SnoozeScope> ScopeOfSnooze(const absl::Status& error);

// Reads "job", "group" or "kind".
std::optional<SnoozeScope> ParseSnoozeScope(std::string_view name);

// Each is permanent.
absl::Status StepFailureError(std::string_view message);
absl::Status ReceiveTimeoutError(std::string_view message);
absl::Status CancellationError();

}  // namespace gyre
