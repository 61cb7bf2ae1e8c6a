#include "services/engine/query/searches.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "services/common/error_cause.h"
#include "services/engine/query/job_scan.h"
#include "services/engine/query/sync.h"
#include "services/protocol/audit.h"
#include "services/protocol/error_counts.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(1);
// Each page costs every kernel a checkpoint, so one that must scan goes on for a while.
constexpr absl::Duration kTimeToFind = absl::Milliseconds(250);
constexpr absl::Duration kTimeToCount = absl::Seconds(2);
constexpr size_t kEnoughCauses = 500;

v1::ErrorCount CountOf(const internal::JobRecord& job) {
  const v1::AttemptError& error = *job.progress().errors().rbegin();
  v1::ErrorCount one;
  one.set_kind(job.spec().kind());
  one.set_cause(CauseOf(error.error()));
  one.set_count(1);
  *one.mutable_first() = *one.mutable_last() = error.time();
  WriteJobId(job.id(), *one.mutable_job());
  return one;
}

}  // namespace

Searching FindJobs(Context& context, const v1::FindJobsRequest& request, SharedCaller caller) {
  absl::StatusOr<ListLookup> lookup =
      JobScan::Resume(request.filter(), request.newest(), request.page_token());
  if (!lookup.ok()) co_return lookup.status();
  lookup->caller = std::move(caller);
  const absl::Duration patience = request.allow_partial() ? kPatience : absl::InfiniteDuration();
  absl::StatusOr<Synced> synced = co_await SyncAll(context, patience);
  if (!synced.ok()) co_return synced.status();
  JobScan scan(context, *std::move(lookup), std::move(synced->running), kTimeToFind);
  const absl::StatusOr<JobScan::Jobs> jobs = co_await scan.Fill(PageSize(request.page_size()));
  if (!jobs.ok()) co_return jobs.status();

  internal::Reply reply;
  v1::FindJobsResponse& page = *reply.mutable_jobs();
  for (const internal::JobRecord& job : *jobs) {
    Describe(job, job.progress().status(), *page.add_jobs());
  }
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (!synced->partitions[partition]) page.add_lacking_partitions(partition);
  }
  page.set_next_page_token(scan.PageToken());
  co_return reply;
}

Searching CountErrors(Context& context, const v1::CountErrorsRequest& request,
                      SharedCaller caller) {
  // The index of that order leaves out other kinds' jobs.
  absl::StatusOr<ListLookup> lookup =
      JobScan::Resume(request.filter(), /*newest=*/true, request.page_token());
  if (!lookup.ok()) co_return lookup.status();
  lookup->caller = std::move(caller);
  absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();
  JobScan scan(context, *std::move(lookup), std::move(synced->running), kTimeToCount);
  ErrorCounts counts;
  do {
    const absl::StatusOr<JobScan::Jobs> jobs = co_await scan.Next(kMaxPageSize);
    if (!jobs.ok()) co_return jobs.status();
    for (const internal::JobRecord& job : *jobs) {
      if (!job.progress().errors().empty()) counts.Add(CountOf(job));
    }
  } while (scan.GoesOn() && counts.size() < kEnoughCauses);

  internal::Reply reply;
  v1::CountErrorsResponse& page = *reply.mutable_errors();
  for (v1::ErrorCount& count : counts.MostFrequentFirst()) *page.add_errors() = std::move(count);
  page.set_next_page_token(scan.PageToken());
  co_return reply;
}

Task<absl::StatusOr<Found>> LookForActors(Context& context, ActorsLookup lookup,
                                          const v1::Scope* scope) {
  const v1::Scope& within = scope != nullptr ? *scope : v1::Scope::default_instance();
  if (const std::string own = within.group() + "/"; !within.group().empty()) {
    if (own.starts_with(lookup.prefix)) lookup.prefix = own;
    if (!lookup.prefix.starts_with(own)) co_return Found();
  }
  // A scope's kinds are sorted, and each is a page or more of its own.
  const auto& kinds = within.kinds();
  auto next_kind = kinds.end();
  if (lookup.kind.empty() && !kinds.empty()) {
    next_kind = std::lower_bound(kinds.begin(), kinds.end(), lookup.from.kind);
    if (next_kind == kinds.end()) co_return Found();
    lookup.kind = *next_kind++;
  }
  if (!kinds.empty() && !CheckKindWithin(scope, lookup.kind).ok()) co_return Found();
  Task<absl::StatusOr<Found>> look = Look(context, lookup);
  absl::StatusOr<Found> found = co_await std::move(look);
  if (found.ok() && !found->next_actor.has_value() && next_kind != kinds.end()) {
    found->next_actor = HeadLookup{*next_kind, ""};
  }
  co_return found;
}

// A token is a kind, a slash and a key.
Searching FindActors(Context& context, const v1::FindActorsRequest& request, SharedCaller caller) {
  const std::pair<std::string, std::string> from =
      absl::StrSplit(request.page_token(), absl::MaxSplits('/', 1));
  if (!request.page_token().empty() && from.first == request.page_token()) co_return BadPageToken();
  const absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();
  ActorsLookup lookup{
      request.kind(), request.prefix(), {from.first, from.second}, PageSize(request.page_size())};
  Task<absl::StatusOr<Found>> look = LookForActors(context, lookup, ScopeOf(caller));
  absl::StatusOr<Found> found = co_await std::move(look);
  if (!found.ok()) co_return found.status();

  internal::Reply reply;
  v1::FindActorsResponse& page = *reply.mutable_actors();
  for (v1::ActorSummary& actor : found->summaries) *page.add_actors() = std::move(actor);
  // Where the search has stopped may be a kind of another group's. So a group's token names its own
  // next actor.
  const bool of_a_group = ScopeOf(caller) != nullptr && !caller->scope().group().empty();
  for (lookup.limit = 1; of_a_group && found->next_actor.has_value();) {
    lookup.from = *found->next_actor;
    Task<absl::StatusOr<Found>> look_on = LookForActors(context, lookup, ScopeOf(caller));
    found = co_await std::move(look_on);
    if (!found.ok()) co_return found.status();
    if (found->summaries.empty()) continue;
    found->next_actor = HeadLookup{found->summaries[0].kind(), found->summaries[0].key()};
    break;
  }
  if (const auto& next = found->next_actor; next.has_value()) {
    page.set_next_page_token(absl::StrCat(next->kind, "/", next->key));
  }
  co_return reply;
}

Searching ListSchedules(Context& context, const v1::ListSchedulesRequest& request,
                        SharedCaller caller) {
  const absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();
  internal::Reply reply;
  v1::ListSchedulesResponse& page = *reply.mutable_schedules();
  SchedulesLookup lookup{request.page_token()};
  do {
    Task<absl::StatusOr<Found>> look = Look(context, lookup);
    absl::StatusOr<Found> found = co_await std::move(look);
    if (!found.ok()) co_return found.status();
    for (v1::Schedule& schedule : found->schedules) {
      if (CoversJob(ScopeOf(caller), schedule.job())) *page.add_schedules() = std::move(schedule);
    }
    lookup.from = found->next_schedule;
  } while (page.schedules().empty() && !lookup.from.empty());
  // The next name may be outside the scope. "!" is before every character of a name.
  if (!lookup.from.empty()) page.set_next_page_token(page.schedules().rbegin()->name() + "!");
  co_return reply;
}

// A token is the last row's key.
Searching ListAudit(Context& context, const v1::ListAuditRequest& request) {
  FlowLookup lookup{AuditKey(MicrosOf(request.since())), AuditKey(UINT64_MAX), kMaxPageSize};
  std::string last;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &last)) co_return BadPageToken();
  lookup.from = std::max(lookup.from, KeyAfter(last));
  const absl::StatusOr<Synced> synced = co_await SyncAll(context);
  if (!synced.ok()) co_return synced.status();
  Task<absl::StatusOr<Found>> look = Look(context, lookup);
  const absl::StatusOr<Found> found = co_await std::move(look);
  if (!found.ok()) co_return found.status();

  internal::Reply reply;
  v1::ListAuditResponse& page = *reply.mutable_audit_log();
  for (const auto& [key, value] : found->flow_rows) {
    if (Decode(value, *page.add_entries())) continue;
    co_return absl::DataLossError("the store is damaged: an audit entry cannot be decoded");
  }
  if (found->more_flow_rows) {
    page.set_next_page_token(absl::WebSafeBase64Escape(found->flow_rows.back().first));
  }
  co_return reply;
}

}  // namespace gyre
