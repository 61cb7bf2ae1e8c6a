#include "services/protocol/requests.h"

#include "absl/strings/str_cat.h"
#include "services/common/job_id.h"
#include "services/common/text.h"
#include "services/protocol/limits.h"

namespace gyre {

absl::Status CheckNamesActor(const std::string& kind, const std::string& key) {
  if (absl::Status status = CheckActor(kind, key); !status.ok()) return status;
  if (key.empty()) return absl::InvalidArgumentError("an actor's key cannot be empty");
  return absl::OkStatus();
}

absl::StatusOr<internal::Request> WaitFor(const std::string& id) {
  const std::optional<JobId> job = ParseJobId(id);
  if (!job.has_value()) {
    return absl::NotFoundError(
        absl::StrCat("there is no job ", Quoted(id), ": an id has 16 hexadecimal digits"));
  }
  internal::Request request;
  request.set_wait(*job);
  return request;
}

absl::StatusOr<internal::Request> ListOf(const v1::ListRequest& filter) {
  absl::Status status = CheckActor(filter.kind().empty() ? "any" : filter.kind(), filter.key());
  if (!status.ok()) return status;
  if (!v1::JobStatus_IsValid(filter.status())) {
    return absl::InvalidArgumentError(absl::StrCat("there is no status ", filter.status()));
  }
  internal::Request request;
  *request.mutable_list() = filter;
  return request;
}

}  // namespace gyre
