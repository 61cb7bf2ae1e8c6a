// The checks of searches, which are the same over gRPC and HTTP. Any thread may call these.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "gyre/internal/peer.pb.h"

namespace gyre {

// As people write it. Empty if the filter has none.
std::string StatusNameIn(const v1::JobFilter& filter);

absl::StatusOr<internal::Request> SearchOf(const v1::ListRequest& list);
absl::StatusOr<internal::Request> SearchOf(const v1::FindJobsRequest& find);
absl::StatusOr<internal::Request> SearchOf(const v1::CountErrorsRequest& count);
absl::StatusOr<internal::Request> SearchOf(const v1::ChangeJobsRequest& change);
absl::StatusOr<internal::Request> SearchOf(const v1::FindActorsRequest& find);
absl::StatusOr<internal::Request> SearchOf(const v1::PurgeRequest& purge);

}  // namespace gyre
