// The Idempotency-Key header of a submission or a signal. Any thread may call these.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

// The key, which is empty if there is no header. `values` has one entry for each time that it was
// sent. A key may be bare, or a quoted string of RFC 8941. An error is INVALID_ARGUMENT.
absl::StatusOr<std::string> ReadIdempotencyHeader(const std::vector<std::string>& values);

// Makes that the job's idempotency key.
absl::Status ApplyIdempotencyHeader(const std::vector<std::string>& values, v1::JobSpec& job);

}  // namespace gyre
