// Checks of the settings of flow control, their requests and the words for them, which are the same
// over gRPC and HTTP. Any thread may call these.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "gyre/internal/peer.pb.h"

namespace gyre {

// INVALID_ARGUMENT, with the reason, if the change makes no sense.
absl::Status CheckFlowChange(const internal::FlowChange& change);
absl::StatusOr<internal::Request> RequestFor(internal::FlowChange change);

// These two are for sentences. The names in them have been through Printable.
// Such as `the group "acme"`.
std::string DescribeGroup(const std::string& group);
// Such as `all jobs`, or `the jobs of the kind mail in the group "acme"`.
std::string DescribeSelection(const v1::Selection& selection);

}  // namespace gyre
