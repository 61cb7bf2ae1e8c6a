// Checks and requests that are the same over gRPC and HTTP. Any thread may call these.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "gyre/internal/peer.pb.h"

namespace gyre {

// Unlike a job, a request about an actor needs a key.
absl::Status CheckNamesActor(const std::string& kind, const std::string& key);

// A request that waits for the job with this id.
absl::StatusOr<internal::Request> WaitFor(const std::string& id);

absl::StatusOr<internal::Request> ListOf(const v1::ListRequest& filter);

}  // namespace gyre
