#include "services/engine/dispatch/picker.h"

#include <algorithm>

#include "services/common/prefetch.h"

namespace gyre {
namespace {

constexpr size_t kMaxUncheckpointedBytes = size_t{80} << 20;
constexpr size_t kMaxOutboxBytes = size_t{64} << 20;

}  // namespace

bool Picker::HasRoom(Runnable& waiter) {
  return jobs_.cache().changed().HasRoom(Cache::kMaxChangedBytes, waiter) &&
         context_.committer.uncheckpointed().HasRoom(kMaxUncheckpointedBytes, waiter) &&
         outbox_.undelivered().HasRoom(kMaxOutboxBytes, waiter);
}

// For the three jobs after the first, each as far as the last call has made known.
void Picker::PrefetchBehindFirst(const JobQueue& queue) {
  auto next = queue.jobs.begin();
  if (++next == queue.jobs.end()) return;
  if (const LiveActor* actor = next->second->actor) Prefetch(actor->state.get());
  if (++next == queue.jobs.end()) return;
  PrefetchStart(next->second->spec().encoded());
  Prefetch(next->second->actor);
  if (++next != queue.jobs.end()) Prefetch(next->second);
}

void Picker::RecordWait(const LiveJob& job) {
  const uint64_t now_us = context_.CurrentTick();
  const uint64_t wait_us = now_us - std::min(now_us, job.progress().sort_key());
  for (size_t left = job.count(); left > 0; --left) {
    job.kind->stats->wait.Record(static_cast<int64_t>(wait_us) * 1000);
  }
}

void Picker::UpdateOldest(Kind& kind) {
  SortKey oldest = kEndOfQueue;
  for (auto& [priority, queue] : kind.queued) {
    // The bound on what is on disk is exact, except after an adoption or once jobs have left. The
    // kind gets another turn when the queue has been read.
    if (queue.First().order == 0 || queue.left > 0)
      jobs_.loader().FirstQueued(kind, priority, queue);
    if (queue.First().order == 0) return;
    oldest = std::min(oldest, queue.First());
  }
  if (oldest == kEndOfQueue) return kind.stats->oldest_queued_ns.Set(0);
  const uint64_t now_us = context_.CurrentTick();
  const auto age_us = static_cast<int64_t>(now_us - std::min(now_us, oldest.order));
  kind.stats->oldest_queued_ns.Set(context_.NowNs() - age_us * 1000);
}

}  // namespace gyre
