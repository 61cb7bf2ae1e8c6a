// A bulk change keeps nothing between its pages: the token has its time and its place. So any
// kernel can go on with it, and a page that is sent again finds that its jobs no longer match.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "services/engine/query/job_scan.h"
#include "services/engine/query/searches.h"
#include "services/engine/query/sync.h"
#include "services/protocol/audit.h"

namespace gyre {
namespace {

constexpr absl::Duration kTimeToFindChanges = absl::Milliseconds(250);

std::string PageToken(uint64_t as_of_us, const std::string& place) {
  return absl::StrCat(FormatJobId(as_of_us), ".", place);
}

// Without `change`, if it has no time yet.
absl::StatusOr<ListLookup> Resume(const v1::ChangeJobsRequest& request) {
  const std::pair<std::string, std::string> token = absl::StrSplit(request.page_token(), '.');
  std::optional<uint64_t> as_of_us = ParseJobId(token.first);
  if (!request.page_token().empty() && (!as_of_us.has_value() || *as_of_us > kNeverDueUs)) {
    return BadPageToken();
  }
  if (!as_of_us.has_value() && request.has_as_of()) as_of_us = MicrosOf(request.as_of());
  absl::StatusOr<ListLookup> lookup =
      JobScan::Resume(request.filter(), /*newest=*/false, token.second);
  if (lookup.ok() && as_of_us.has_value()) lookup->change = {request.action(), *as_of_us};
  return lookup;
}

std::vector<internal::Request> RequestsFor(v1::JobAction action, const JobScan::Jobs& jobs) {
  std::vector<internal::Request> requests;
  for (const internal::JobRecord& job : jobs) {
    internal::Request& request = requests.emplace_back();
    action == v1::JOB_ACTION_RETRY ? request.set_retry(job.id()) : request.set_cancel(job.id());
    request.set_force(action == v1::JOB_ACTION_FORCE_CANCEL);
  }
  return requests;
}

void AddReport(JobId job, v1::Report report, v1::ChangeJobsResponse& page) {
  const absl::Status refusal = StatusOf(report);
  if (CameTooLate(refusal)) return;
  if (refusal.ok()) {
    *page.add_jobs() = std::move(*report.mutable_job());
  } else {
    WriteJobId(job, *report.mutable_job()->mutable_id());
    *page.add_refusals() = std::move(report);
  }
}

}  // namespace

Searching ChangeJobs(Context& context, const internal::Request& asked, SharedCaller caller) {
  const v1::ChangeJobsRequest& request = asked.change_jobs();
  absl::StatusOr<ListLookup> lookup = Resume(request);
  if (!lookup.ok()) co_return lookup.status();
  lookup->caller = caller;
  // This also lets the jobs of the last page leave memory.
  absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();

  internal::Reply reply;
  v1::ChangeJobsResponse& page = *reply.mutable_changed();
  const std::optional<BulkChange> change = lookup->change;
  const uint64_t as_of_us = change.has_value() ? change->as_of_us : synced->as_of_us;
  SetTime(*page.mutable_as_of(), as_of_us);
  // Were the first page to change anything, a second copy of it would do so as of a later time.
  if (!change.has_value()) {
    page.set_next_page_token(PageToken(as_of_us, ""));
    co_return reply;
  }

  JobScan scan(context, *std::move(lookup), std::move(synced->running), kTimeToFindChanges);
  const absl::StatusOr<JobScan::Jobs> jobs = co_await scan.Fill(kMaxPageSize);
  if (!jobs.ok()) co_return jobs.status();
  if (const std::string place = scan.PageToken(); !place.empty()) {
    page.set_next_page_token(PageToken(as_of_us, place));
  }
  if (request.dry_run()) {
    for (const auto& job : *jobs) Describe(job, job.progress().status(), *page.add_jobs());
    co_return reply;
  }
  if (jobs->empty()) co_return reply;
  v1::AuditEntry entry = AuditEntryOf(asked);
  absl::StrAppend(entry.mutable_details(), entry.details().empty() ? "" : ", ",
                  "jobs: ", jobs->size());
  co_await AuditAhead(context, caller, entry);
  const std::vector<internal::Request> changes = RequestsFor(request.action(), *jobs);
  absl::StatusOr<std::vector<v1::Report>> reports = co_await AskEach(context, changes);
  if (!reports.ok()) co_return reports.status();
  for (size_t i = 0; i < jobs->size(); ++i)
    AddReport((*jobs)[i].id(), std::move((*reports)[i]), page);
  co_return reply;
}

}  // namespace gyre
