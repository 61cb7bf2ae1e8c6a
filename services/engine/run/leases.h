// Jobs that run on workers.
//
// A lease is committed before the worker hears of it, so it outlives its kernel: the next owner
// waits a moment for someone to hold it again, and takes the outcome that names its number.
#pragma once

#include <span>
#include <vector>

#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/engine/run/revocations.h"
#include "services/engine/workflow/workflows.h"

namespace gyre {

// Its runs must have ended before it is destroyed. peer.proto describes the requests.
class Leases {
 public:
  Leases(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, Workflows& workflows)
      : context_(context),
        jobs_(jobs),
        lifecycle_(lifecycle),
        workflows_(workflows),
        revocations_(context, jobs, lifecycle),
        young_timer_(context.loop) {}

  // Takes a queued job out of its queue and returns true, if an attempt that it must not overlap is
  // still being stopped.
  bool Postpone(LiveJob& job) { return revocations_.Postpone(job); }
  // Whether Grant can take this queued range without breaking it up.
  bool TakesWhole(const LiveJob& range) const {
    return !NeedsWatchAtOnce(range) && !revocations_.MayPostpone(range);
  }
  // Adds a lease for each of its jobs. It is queued, and its actor's state is in memory.
  void Grant(LiveJob& job, std::vector<Leased>& leased);
  // Gives a job its own part of the run that its range had.
  void Divide(const Run& shared, LiveJob& job);
  // Takes up the leases of a partition that has just been adopted.
  void Adopt(OwnedPartition& owned);

  void Hold(const internal::Request& request, Asker asker);
  void Withdraw(const v1::Lease& lease, const Asker& asker);
  void DropDisconnected();
  void ReportLoss(const internal::Loss& loss, const Asker& asker);
  void TakeNotes(const v1::Notes& notes, const Asker& asker);

  // The request has a Completion, and its partition is owned.
  void Complete(const Request& request, const Asker& asker) { CompleteFrom(0, request, asker, {}); }
  // The request has Steps.
  void Record(const Request& request, const Asker& asker);
  // For a call or an operation.
  void PassOn(const v1::Lease& lease, Workflows::Ask ask, Asker asker);

 private:
  class LeaseRun;

  // Null unless the lease is in force.
  LeaseRun* Find(JobId id, uint64_t number, const v1::Scope* scope) const;
  // The same, for a request that is answered.
  LeaseRun* Find(LeaseKey lease, const Asker& asker) const;
  LeaseRun* Find(const v1::Lease& lease, const Asker& asker) const;
  // How long a lease goes without timers of its own. Most end before that.
  absl::Duration Youth() const { return context_.settings.lease_grace / 4; }
  bool NeedsWatchAtOnce(const LiveJob& job) const {
    return job.timeout() <= context_.settings.lease_grace;
  }
  void WatchGrown();
  // It may be called again for the same outcome.
  void TakeFinalNotes(LeaseRun& run, const v1::Outcome& outcome, const std::string& worker);
  // Takes as many of the first outcomes as complete a range, or its front, and returns how many.
  size_t CompleteRange(OwnedPartition& owned, std::span<const Outcome> outcomes,
                       const v1::Scope* scope);
  void CompleteFrom(size_t index, const Request& request, const Asker& asker,
                    internal::Reply reply);

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  Workflows& workflows_;
  Revocations revocations_;
  internal::List<LeaseRun> young_;  // Oldest first.
  Timer young_timer_;
  internal::List<LeaseRun> runs_;  // The others.
};

}  // namespace gyre
