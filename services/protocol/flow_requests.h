// Checks of the settings of flow control, and their requests, which are the same over gRPC and
// HTTP. Any thread may call these.
#pragma once

#include "absl/status/statusor.h"
#include "gyre/internal/peer.pb.h"

namespace gyre {

// INVALID_ARGUMENT, with the reason, if the change makes no sense.
absl::Status CheckFlowChange(const internal::FlowChange& change);
absl::StatusOr<internal::Request> RequestFor(internal::FlowChange change);

}  // namespace gyre
