#include "services/engine/query/sync.h"

#include <algorithm>
#include <utility>

#include "kernel/future.h"
#include "kernel/timer.h"
#include "services/engine/commit/audit.h"

namespace gyre {

Task<absl::StatusOr<Synced>> SyncAll(Context& context, absl::Duration patience) {
  Synced synced;
  Future<absl::Status> done;
  Resolver<absl::Status> resolve = done.resolver();
  Requester requester(context.engine, context.router, [&](const Answer& answer) {
    if (answer.aborted) return resolve(StatusOf(answer.head().report()));
    const auto& running = answer.head().running();
    synced.running.insert(synced.running.end(), running.begin(), running.end());
    synced.as_of_us = std::max(synced.as_of_us, answer.head().tick());
    synced.partitions[answer.tag] = answer.last;
    if (synced.partitions.all()) resolve(absl::OkStatus());
  });
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    internal::Request request;
    request.set_sync(partition);
    requester.Send(partition, request);
  }
  Timer timer(context.loop);
  timer.Start(patience, [&resolve] { resolve(absl::OkStatus()); });
  const absl::Status status = co_await done;
  if (!status.ok()) co_return status;
  std::ranges::sort(synced.running);
  co_return synced;
}

Task<absl::StatusOr<Found>> Look(Context& context, Lookup lookup) {
  Future<absl::StatusOr<Found>> found;
  context.store.Find(std::move(lookup), found.resolver());
  co_return co_await found;
}

Task<absl::StatusOr<std::vector<v1::Report>>> AskEach(Context& context,
                                                      std::vector<internal::Request> requests) {
  std::vector<v1::Report> reports(requests.size());
  if (requests.empty()) co_return reports;
  size_t left = requests.size();
  Future<absl::Status> done;
  Resolver<absl::Status> resolve = done.resolver();
  Requester requester(context.engine, context.router, [&](const Answer& answer) {
    if (answer.aborted) return resolve(StatusOf(answer.head().report()));
    if (!answer.last) return;
    reports[answer.tag] = answer.head().report();
    if (--left == 0) resolve(absl::OkStatus());
  });
  for (size_t i = 0; i < requests.size(); ++i) requester.Send(i, std::move(requests[i]));
  const absl::Status status = co_await done;
  if (!status.ok()) co_return status;
  co_return reports;
}

Task<> AuditAhead(Context& context, SharedCaller caller, v1::AuditEntry entry) {
  Audit(context, caller, std::move(entry));
  co_await context.committer.Durable();
}

}  // namespace gyre
