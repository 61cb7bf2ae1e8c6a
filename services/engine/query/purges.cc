// A purge goes in passes, each over the jobs and then the actors, until one finds nothing. That
// catches what the jobs that were still running sent on. Like a bulk change it keeps nothing
// between its pages.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/engine/query/job_scan.h"
#include "services/engine/query/searches.h"
#include "services/engine/query/sync.h"
#include "services/protocol/audit.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::PurgeCursor;

constexpr absl::Duration kTimeToFindPurged = absl::Seconds(1);
constexpr uint32_t kMaxPasses = 10;
// A later pass starts this long before the last one's time, for kernels whose clocks are behind.
constexpr uint64_t kOverlapUs = 60'000'000;

// What one page has found.
struct Batch {
  // Of workflows, whose children end with them.
  std::vector<internal::Request> cancels;
  std::vector<internal::Request> jobs;
  std::vector<internal::Request> actors;
  bool ends_pass = false;
};

ListLookup JobsOf(const v1::PurgeRequest& purge, const PurgeCursor& cursor, SharedCaller caller) {
  ListLookup lookup{.change = BulkChange{.as_of_us = cursor.as_of_us(), .purges = true},
                    .from = SortKey{0, cursor.next_job()},
                    .caller = std::move(caller)};
  lookup.filter.set_kind(purge.kind());
  lookup.filter.set_key(purge.key());
  if (!purge.group().empty()) lookup.filter.set_group(purge.group());
  return lookup;
}

Task<absl::Status> AddJobs(Context& context, ListLookup lookup, PurgeCursor& cursor, Batch& batch) {
  JobScan scan(context, std::move(lookup), {}, kTimeToFindPurged);
  const absl::StatusOr<JobScan::Jobs> jobs = co_await scan.Fill(kMaxPageSize);
  if (!jobs.ok()) co_return jobs.status();
  for (const internal::JobRecord& job : *jobs) {
    batch.jobs.emplace_back().set_erase(job.id());
    if (job.progress().workflow().open() == 0) continue;
    batch.cancels.emplace_back().set_cancel(job.id());
    batch.cancels.back().set_force(true);
  }
  const std::optional<JobId> next = ParseJobId(scan.PageToken());
  cursor.set_next_job(next.value_or(0));
  cursor.set_past_jobs(!next.has_value());
  co_return absl::OkStatus();
}

Task<absl::Status> AddActors(Context& context, const v1::PurgeRequest& purge,
                             const v1::Scope* scope, PurgeCursor& cursor, Batch& batch) {
  const bool one = purge.group().empty();
  const ActorsLookup lookup{purge.kind(),
                            one ? purge.key() : purge.group() + "/",
                            {cursor.next_kind(), cursor.next_key()},
                            one ? 1 : kMaxPageSize};
  Task<absl::StatusOr<Found>> look = LookForActors(context, lookup, scope);
  const absl::StatusOr<Found> found = co_await std::move(look);
  if (!found.ok()) co_return found.status();
  for (const v1::ActorSummary& actor : found->summaries) {
    if (actor.state_bytes() == 0 || (one && actor.key() != purge.key())) continue;
    v1::GetStateRequest& name = *batch.actors.emplace_back().mutable_erase_state();
    name.set_kind(actor.kind());
    name.set_key(actor.key());
  }
  batch.ends_pass = one || !found->next_actor.has_value();
  const HeadLookup next = found->next_actor.value_or(HeadLookup());
  cursor.set_next_kind(next.kind);
  cursor.set_next_key(next.key);
  co_return absl::OkStatus();
}

// Gives how many of them took effect.
Task<absl::StatusOr<uint64_t>> Apply(Context& context, std::vector<internal::Request> requests) {
  Task<absl::StatusOr<std::vector<v1::Report>>> asking = AskEach(context, std::move(requests));
  const absl::StatusOr<std::vector<v1::Report>> reports = co_await std::move(asking);
  if (!reports.ok()) co_return reports.status();
  uint64_t count = 0;
  for (const v1::Report& report : *reports) {
    const absl::Status status = StatusOf(report);
    if (CameTooLate(status)) continue;
    if (!status.ok()) co_return status;
    ++count;
  }
  co_return count;
}

Task<absl::Status> Erase(Context& context, Batch batch, v1::PurgeResponse& page) {
  const absl::StatusOr<uint64_t> cancelled = co_await Apply(context, batch.cancels);
  if (!cancelled.ok()) co_return cancelled.status();
  const absl::StatusOr<uint64_t> jobs = co_await Apply(context, batch.jobs);
  if (!jobs.ok()) co_return jobs.status();
  const absl::StatusOr<uint64_t> actors = co_await Apply(context, batch.actors);
  if (!actors.ok()) co_return actors.status();
  page.set_jobs(*jobs);
  page.set_actors(*actors);
  co_return absl::OkStatus();
}

// Has the follow-ups that are on their way arrive.
Task<absl::Status> EmptyOutboxes(Context& context) {
  std::vector<internal::Request> requests(kPartitionCount);
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    requests[partition].set_catch_up(partition);
  }
  const absl::StatusOr<uint64_t> answered = co_await Apply(context, requests);
  co_return answered.status();
}

PurgeCursor NextPass(const PurgeCursor& cursor) {
  PurgeCursor next;
  next.set_pass(cursor.pass() + 1);
  next.set_next_job(MakeJobId(cursor.as_of_us() - std::min(cursor.as_of_us(), kOverlapUs), 0));
  return next;
}

}  // namespace

Searching Purge(Context& context, const internal::Request& request, SharedCaller caller) {
  const v1::PurgeRequest& purge = request.purge();
  PurgeCursor cursor;
  if (std::string encoded; !absl::WebSafeBase64Unescape(purge.page_token(), &encoded) ||
                           !Decode(encoded, cursor) || cursor.as_of_us() > kNeverDueUs) {
    co_return BadPageToken();
  }
  if (cursor.pass() >= kMaxPasses) {
    co_return absl::FailedPreconditionError(
        "all that was there has been erased, but new jobs keep coming; stop what submits them, or "
        "`gyre pause` them, and purge again");
  }
  absl::Status status;
  if (cursor.as_of_us() == 0) status = co_await EmptyOutboxes(context);
  if (!status.ok()) co_return status;
  const absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();
  if (cursor.as_of_us() == 0) cursor.set_as_of_us(synced->as_of_us);

  Batch batch;
  const ListLookup lookup = JobsOf(purge, cursor, caller);
  if (!cursor.past_jobs()) status = co_await AddJobs(context, lookup, cursor, batch);
  if (!status.ok()) co_return status;
  if (cursor.past_jobs())
    status = co_await AddActors(context, purge, ScopeOf(caller), cursor, batch);
  if (!status.ok()) co_return status;

  internal::Reply reply;
  v1::PurgeResponse& page = *reply.mutable_purged();
  if (!batch.jobs.empty() || !batch.actors.empty()) {
    if (cursor.pass() > 0) Reached<"a later pass of a purge finds more">();
    cursor.set_found(true);
    v1::AuditEntry entry = AuditEntryOf(request);
    entry.set_details(absl::StrCat("jobs: ", batch.jobs.size(), ", actors: ", batch.actors.size()));
    co_await AuditAhead(context, caller, entry);
    status = co_await Erase(context, batch, page);
    if (!status.ok()) co_return status;
  }
  if (batch.ends_pass && !cursor.found()) co_return reply;
  if (batch.ends_pass) cursor = NextPass(cursor);
  page.set_next_page_token(absl::WebSafeBase64Escape(cursor.SerializeAsString()));
  co_return reply;
}

}  // namespace gyre
