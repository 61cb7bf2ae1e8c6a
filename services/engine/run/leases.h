// Jobs that run on workers.
//
// A lease is committed before the worker hears of it, so it outlives its kernel: the next owner
// waits a moment for someone to hold it again, and takes the outcome that names its number.
#pragma once

#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/engine/run/revocations.h"

namespace gyre {

// Its runs must have ended before it is destroyed. peer.proto describes the requests.
class Leases {
 public:
  Leases(Context& context, WorkingSet& jobs, Lifecycle& lifecycle)
      : context_(context),
        jobs_(jobs),
        lifecycle_(lifecycle),
        revocations_(context, jobs, lifecycle),
        young_timer_(context.loop) {}

  // Takes a queued job out of its line and returns true, if an attempt that it must not overlap is
  // still being stopped.
  bool Postpone(LiveJob& job) { return revocations_.Postpone(job); }
  // The job is queued, and its actor's state is in memory.
  void Grant(LiveJob& job, internal::Leased& leased);
  // Takes up the leases of a shard that has just been adopted.
  void Adopt(Shard& shard);

  void Hold(const v1::Lease& lease, bool resumed, Asker asker);
  void Withdraw(const v1::Lease& lease, const Asker& asker);
  void DropDisconnected();
  void ReportLoss(const internal::Loss& loss, Asker asker);

  // It may empty `outcome`.
  void Complete(v1::Outcome& outcome, Asker asker);
  void Call(v1::Call call, Asker asker);

 private:
  class LeaseRun;

  // Null unless the lease is in force.
  LeaseRun* Find(const v1::Lease& lease) const;
  LeaseRun* Find(JobId id, uint64_t number) const;
  // How long a lease goes without timers of its own. Most end before that.
  absl::Duration Youth() const { return context_.settings.lease_grace / 4; }
  void WatchGrown();

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  Revocations revocations_;
  internal::List<LeaseRun> young_;  // Oldest first.
  Timer young_timer_;
  internal::List<LeaseRun> runs_;  // The others.
  v1::Assignment assignment_;      // Its strings keep their memory from job to job.
};

}  // namespace gyre
