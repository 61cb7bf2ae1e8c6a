// What a job passes on to the jobs that it sends and calls. Any thread may call these.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "gyre/internal/peer.pb.h"
#include "services/engine/state/origin.h"
#include "services/protocol/limits.h"

namespace gyre {

// The job's own entries win.
void InheritMetadata(const Spec& parent, v1::JobSpec& job);

// The submission that is the caller's call with this number, in every attempt. FAILED_PRECONDITION
// if the callee would have to wait for one of its own callers.
absl::StatusOr<internal::Submission> PrepareCall(const Origin& caller, uint32_t number,
                                                 v1::JobSpec callee, const Limits& limits);

}  // namespace gyre
