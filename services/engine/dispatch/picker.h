// Says which of a kind's queued jobs is next: the highest priority goes first, and within a
// priority the job that has been queued longest.
#pragma once

#include "services/engine/messaging/outbox.h"
#include "services/engine/state/working_set.h"

namespace gyre {

class Picker {
 public:
  Picker(Context& context, WorkingSet& jobs, Outbox& outbox)
      : context_(context), jobs_(jobs), outbox_(outbox) {}

  // Whether the store and the outbox could take what another job would give them. If not, `waiter`
  // is run when they may.
  bool HasRoom(Runnable& waiter);

  // The first job or range of the first priority that is `allowed` and whose first job `fits`, if
  // all that it needs to run is in memory. If not, `loading` is set, and the kind is woken when it
  // is.
  template <typename Allowed, typename Fits>
  LiveJob* Next(Kind& kind, Allowed allowed, Fits fits, bool& loading) {
    for (auto& [priority, queue] : kind.queued) {
      if (queue.empty() || !allowed(priority)) continue;
      LiveJob* job = jobs_.loader().FirstQueued(kind, priority, queue);
      if (job != nullptr && UrgencyOf(priority) >= kSuspectPriority && !fits(*job)) continue;
      if (job != nullptr) PrefetchBehindFirst(queue);
      loading = job == nullptr || (job->actor != nullptr && !jobs_.loader().HasState(*job->actor));
      return loading ? nullptr : job;
    }
    return nullptr;
  }

  // These two keep the metrics.
  void RecordWait(const LiveJob& job);
  void UpdateOldest(Kind& kind);

 private:
  static void PrefetchBehindFirst(const JobQueue& queue);

  Context& context_;
  WorkingSet& jobs_;
  Outbox& outbox_;
};

}  // namespace gyre
