// The other side of the SDK's errors: reads those that a handler makes, and makes those that a
// handler reads. Not public.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace gyre {

bool IsPermanent(const absl::Status& error);
std::optional<absl::Duration> RetryDelay(const absl::Status& error);

// Each is permanent.
absl::Status StepFailureError(std::string_view message);
absl::Status ReceiveTimeoutError(std::string_view message);
absl::Status CancellationError();

}  // namespace gyre
