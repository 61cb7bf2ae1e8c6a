#include "services/engine/query/listings.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernel/future.h"
#include "services/routing/inquiry.h"

namespace gyre {
namespace {

constexpr size_t kMaxListings = 64;
constexpr uint32_t kDefaultPageSize = 100;
constexpr uint32_t kMaxPageSize = 1000;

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
        std::move(asker),
        absl::ResourceExhaustedError("the server is at its limit of 64 lists at a time"));
  }
  // At once, since the requests that this makes may go through the lane that it came by.
  internal::Reply under_way;
  under_way.set_more(true);
  context_.Tell(asker, under_way);
  const uint64_t number = started_++;
  Task<>& task = running_[number] = Answer(request, std::move(asker));
  task.Start(context_.loop, [this, number] { running_.erase(number); });
}

Task<> Listings::Answer(internal::Request request, Asker asker) {
  absl::StatusOr<internal::Reply> reply = co_await List(request);
  context_.Tell(std::move(asker), reply.ok() ? *reply : ErrorReply(0, reply.status()));
}

Task<absl::StatusOr<internal::Reply>> Listings::List(const internal::Request& request) {
  absl::StatusOr<ListLookup> jobs = LookupFor(request.list());
  if (!jobs.ok()) co_return jobs.status();
  absl::StatusOr<std::vector<JobId>> running = co_await SyncAll();
  if (!running.ok()) co_return running.status();
  jobs->running = *std::move(running);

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
  if (found->next != kEndOfLine) {
    reply.mutable_jobs()->set_next_page_token(FormatJobId(found->next.job));
  }
  for (v1::Schedule& schedule : found->schedules) {
    *reply.mutable_schedules()->add_schedules() = std::move(schedule);
  }
  reply.mutable_schedules()->set_next_page_token(found->next_schedule);
  co_return reply;
}

Task<absl::StatusOr<std::vector<JobId>>> Listings::SyncAll() {
  std::vector<JobId> running;
  Future<absl::Status> synced;
  Resolver<absl::Status> resolve = synced.resolver();
  size_t unsynced = kPartitionCount;
  Inquiry inquiry(
      context_.router,
      [&](uint64_t, const internal::Reply& reply, bool last) {
        running.insert(running.end(), reply.running().begin(), reply.running().end());
        if (last && --unsynced == 0) resolve(absl::OkStatus());
      },
      [&](const absl::Status& reason) { resolve(reason); });
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    internal::Request request;
    request.set_sync(partition);
    inquiry.Send(0, request);
  }
  const absl::Status status = co_await synced;
  if (!status.ok()) co_return status;
  std::ranges::sort(running);
  co_return running;
}

}  // namespace gyre
