#include "services/protocol/search_requests.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "services/protocol/job_matcher.h"
#include "services/protocol/limits.h"
#include "services/protocol/records.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

// Above all that a job could match.
constexpr size_t kMaxFilterBytes = size_t{16} << 10;

absl::Status CheckKindAndKey(const std::string& kind, const std::string& key) {
  return CheckActor(kind.empty() ? "any" : kind, key);
}

absl::Status CheckStatus(const v1::JobFilter& filter) {
  const v1::JobStatus status = filter.status();
  if (status == v1::JOB_STATUS_UNSPECIFIED) return absl::OkStatus();
  if (!v1::JobStatus_IsValid(status)) {
    return absl::InvalidArgumentError(absl::StrCat("there is no status ", status));
  }
  if (filter.has_waiting() && status != v1::JOB_STATUS_SCHEDULED) {
    return absl::InvalidArgumentError("`waiting` goes with no status but SCHEDULED");
  }
  if (filter.has_finished_since() && !IsFinished(status)) {
    return absl::InvalidArgumentError("no job of that status has finished, so none could match");
  }
  if (status == v1::JOB_STATUS_SUCCEEDED && !(filter.error().empty() && filter.cause().empty())) {
    return absl::InvalidArgumentError("a job that has succeeded has no error, so none could match");
  }
  return absl::OkStatus();
}

absl::Status CheckFilter(const v1::JobFilter& filter) {
  absl::Status status = CheckKindAndKey(filter.kind(), filter.key());
  status.Update(CheckStatus(filter));
  if (filter.has_since() && filter.has_until() &&
      ToDuration(filter.until()) <= ToDuration(filter.since())) {
    status.Update(absl::InvalidArgumentError("`until` must be later than `since`"));
  }
  if (filter.ByteSizeLong() > kMaxFilterBytes) {
    status.Update(absl::InvalidArgumentError("the filter is over the limit of 16 KiB"));
  }
  return status;
}

template <typename Message>
absl::StatusOr<internal::Request> RequestIfOk(const absl::Status& check, const Message& message,
                                              Message* (internal::Request::*field)()) {
  if (!check.ok()) return check;
  internal::Request request;
  *(request.*field)() = message;
  return request;
}

}  // namespace

std::string StatusNameIn(const v1::JobFilter& filter) {
  if (filter.waiting()) return "waiting";
  if (filter.status() == v1::JOB_STATUS_UNSPECIFIED) return "";
  return absl::AsciiStrToLower(
      absl::StripPrefix(v1::JobStatus_Name(filter.status()), "JOB_STATUS_"));
}

absl::StatusOr<internal::Request> SearchOf(const v1::ListRequest& list) {
  v1::FindJobsRequest find;
  v1::JobFilter& filter = *find.mutable_filter();
  filter.set_kind(list.kind());
  filter.set_key(list.key());
  filter.set_status(list.status());
  if (list.has_waiting()) filter.set_waiting(list.waiting());
  find.set_page_size(list.page_size());
  find.set_page_token(list.page_token());
  find.set_allow_partial(list.allow_partial());
  return SearchOf(find);
}

absl::StatusOr<internal::Request> SearchOf(const v1::FindJobsRequest& find) {
  return RequestIfOk(CheckFilter(find.filter()), find, &internal::Request::mutable_list);
}

absl::StatusOr<internal::Request> SearchOf(const v1::CountErrorsRequest& count) {
  if (count.filter().status() == v1::JOB_STATUS_SUCCEEDED) {
    return absl::InvalidArgumentError("a job that has succeeded has no error");
  }
  v1::CountErrorsRequest whole = count;
  if (count.filter().status() == v1::JOB_STATUS_UNSPECIFIED && !count.filter().has_waiting()) {
    whole.mutable_filter()->set_status(v1::JOB_STATUS_FAILED);
  }
  return RequestIfOk(CheckFilter(whole.filter()), whole, &internal::Request::mutable_count_errors);
}

absl::StatusOr<internal::Request> SearchOf(const v1::ChangeJobsRequest& change) {
  if (!v1::JobAction_IsValid(change.action()) || change.action() == v1::JOB_ACTION_UNSPECIFIED) {
    return absl::InvalidArgumentError("the action is missing or unknown");
  }
  if (change.filter().ByteSizeLong() == 0) {
    return absl::InvalidArgumentError("the filter is empty, and would match every job");
  }
  const v1::JobStatus status = change.filter().status();
  if (status != v1::JOB_STATUS_UNSPECIFIED && !AppliesTo(change.action(), status)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a job that is ", StatusNameIn(change.filter()), " cannot be ",
                     change.action() == v1::JOB_ACTION_RETRY ? "retried" : "cancelled"));
  }
  return RequestIfOk(CheckFilter(change.filter()), change, &internal::Request::mutable_change_jobs);
}

absl::StatusOr<internal::Request> SearchOf(const v1::FindActorsRequest& find) {
  return RequestIfOk(CheckKindAndKey(find.kind(), find.prefix()), find,
                     &internal::Request::mutable_find_actors);
}

absl::StatusOr<internal::Request> SearchOf(const v1::PurgeRequest& purge) {
  const bool of_group = !purge.group().empty();
  if (purge.kind().empty() != of_group || purge.key().empty() != of_group) {
    return absl::InvalidArgumentError("a purge takes a kind and a key, or else a group");
  }
  return RequestIfOk(of_group ? CheckGroup(purge.group()) : CheckActor(purge.kind(), purge.key()),
                     purge, &internal::Request::mutable_purge);
}

}  // namespace gyre
