// The Idempotency-Key header of a submission. Any thread may call this.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"

namespace gyre {

// Makes the header the job's idempotency key. `values` has one entry for each time that it was
// sent. A key may be bare, or a quoted string of RFC 8941. An error is INVALID_ARGUMENT.
absl::Status ApplyIdempotencyHeader(const std::vector<std::string>& values, v1::JobSpec& job);

}  // namespace gyre
