#include "services/engine/query/listings.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernel/future.h"
#include "kernel/timer.h"

namespace gyre {
namespace {

constexpr size_t kMaxListings = 64;
constexpr uint32_t kDefaultPageSize = 100;
constexpr uint32_t kMaxPageSize = 1000;
constexpr absl::Duration kPatience = absl::Seconds(1);

absl::StatusOr<ListLookup> LookupFor(const v1::ListRequest& request) {
  const std::optional<JobId> from =
      request.page_token().empty() ? 0 : ParseJobId(request.page_token());
  if (!from.has_value()) return absl::InvalidArgumentError("the page token is not one of gyre's");
  if (!v1::JobStatus_IsValid(request.status())) {
    return absl::InvalidArgumentError("the status to list is unknown");
  }
  const uint32_t size = request.page_size() == 0 ? kDefaultPageSize : request.page_size();
  return ListLookup{request, *from, std::min(size, kMaxPageSize)};
}

}  // namespace

void Listings::Start(const internal::Request& request, Asker asker) {
  if (running_.size() >= kMaxListings) {
    return context_.Refuse(
        asker, absl::ResourceExhaustedError("the server is at its limit of 64 lists at a time"));
  }
  // At once, since its router may be holding the requests that this makes until it has a reply.
  internal::Reply under_way;
  under_way.set_more(true);
  context_.Tell(asker, under_way);
  const uint64_t number = started_++;
  Task<>& task = running_[number] = Respond(request, std::move(asker));
  task.Start(context_.loop, [this, number] { running_.erase(number); });
}

Task<> Listings::Respond(internal::Request request, Asker asker) {
  absl::StatusOr<internal::Reply> reply = co_await List(request);
  context_.Tell(asker, reply.ok() ? *reply : ErrorReply(0, reply.status()));
}

Task<absl::StatusOr<internal::Reply>> Listings::List(const internal::Request& request) {
  absl::StatusOr<ListLookup> jobs = LookupFor(request.list());
  if (!jobs.ok()) co_return jobs.status();
  const absl::Duration patience =
      request.list().allow_partial() ? kPatience : absl::InfiniteDuration();
  absl::StatusOr<Synced> synced = co_await SyncAll(patience);
  if (!synced.ok()) co_return synced.status();
  jobs->running = std::move(synced->running);

  Future<absl::StatusOr<Found>> lookup;
  context_.store.Find(request.has_list()
                          ? Lookup(*std::move(jobs))
                          : Lookup(SchedulesLookup{request.list_schedules().page_token()}),
                      lookup.resolver());
  absl::StatusOr<Found> found = co_await lookup;
  if (!found.ok()) co_return found.status();

  internal::Reply reply;
  for (const internal::JobRecord& job : found->jobs) {
    Describe(job, job.progress().status(), *reply.mutable_jobs()->add_jobs());
  }
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (!synced->partitions[partition]) reply.mutable_jobs()->add_lacking_partitions(partition);
  }
  if (found->next != kEndOfQueue) {
    reply.mutable_jobs()->set_next_page_token(FormatJobId(found->next.job));
  }
  for (v1::Schedule& schedule : found->schedules) {
    *reply.mutable_schedules()->add_schedules() = std::move(schedule);
  }
  reply.mutable_schedules()->set_next_page_token(found->next_schedule);
  co_return reply;
}

Task<absl::StatusOr<Listings::Synced>> Listings::SyncAll(absl::Duration patience) {
  Synced synced;
  Future<absl::Status> done;
  Resolver<absl::Status> resolve = done.resolver();
  Requester requester(context_.engine, context_.router, [&](const Answer& answer) {
    if (answer.aborted) return resolve(StatusOf(answer.head().report()));
    const auto& running = answer.head().running();
    synced.running.insert(synced.running.end(), running.begin(), running.end());
    synced.partitions[answer.tag] = answer.last;
    if (synced.partitions.all()) resolve(absl::OkStatus());
  });
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    internal::Request request;
    request.set_sync(partition);
    requester.Send(partition, request);
  }
  Timer timer(context_.loop);
  timer.Start(patience, [&resolve] { resolve(absl::OkStatus()); });
  const absl::Status status = co_await done;
  if (!status.ok()) co_return status;
  std::ranges::sort(synced.running);
  co_return synced;
}

}  // namespace gyre
