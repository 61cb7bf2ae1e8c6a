// The life of a job: every way in which it goes from one status to another.
//
//   scheduled → blocked → queued ⇄ running → succeeded, failed
//                            ↑        ↓
//                            └─ retrying, waiting        any unfinished job → cancelled
//
// Of an actor's jobs one is queued, running, retrying or waiting, and the others are blocked behind
// it. The ways in which an attempt ends are in lifecycle_attempts.cc.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "services/blame/blame.h"
#include "services/engine/commit/context.h"
#include "services/engine/messaging/kin.h"
#include "services/engine/messaging/outbox.h"
#include "services/engine/messaging/subscribers.h"
#include "services/engine/state/working_set.h"

namespace gyre {

// Each method makes one change, which commits whole.
class Lifecycle {
 public:
  Lifecycle(Context& context, WorkingSet& jobs, Subscribers& subscribers, Outbox& outbox)
      : context_(context), jobs_(jobs), subscribers_(subscribers), outbox_(outbox) {}

  // It gives the origin its id and its time. With a `failure`, the job has failed from the start.
  LiveJob& Accept(OwnedPartition& owned, Kind& kind, LiveActor* actor, Origin origin,
                  const std::string& failure, const internal::EntryAddress* parent);
  // The same for a range, whose specs pass Ranges::Suits.
  LiveJob& AcceptRange(OwnedPartition& owned, Kind& kind, std::vector<Spec> specs);
  // How many of these outcomes, from the first on, are plain successes of the first jobs of a
  // leased range, which nobody waits for. SucceedRange takes no others.
  size_t CountSuccesses(const LiveJob& range, std::span<const Outcome> outcomes) const;
  void SucceedRange(LiveJob& range, std::span<const Outcome> outcomes);

  // Whether the job that would take its place is in memory. If not, that is being read.
  bool CanFinish(LiveJob& job);
  // For a job that is likely to finish within microseconds.
  void PrefetchFinish(const LiveJob& job) const;
  // Loader::WithJob, for a job that can finish.
  void WhenFinishable(JobId id, Loader::JobCallback then);

  // The job is about to start or to finish, in this commit, so its debounce and its expiry no
  // longer apply.
  static void MarkStarted(LiveJob& job);
  // Whether it has not started by its deadline.
  bool IsOverdue(const LiveJob& job) const {
    return job.spec().has_expire_after() && AwaitsFirstStart(job) &&
           DeadlineOf(job) <= context_.NowUs();
  }

  // Each of these six needs CanFinish. A suspension is for Workflows. `scope` is the worker's.
  void Conclude(LiveJob& job, Outcome outcome, const v1::Scope* scope = nullptr);
  absl::Status Cancel(LiveJob& job);
  // Cancels it if it is unfinished, and deletes it.
  void Erase(LiveJob& job);
  // For a job of the timed queue.
  void FallDue(LiveJob& job);
  // For a job that is overdue.
  void FailOverdue(LiveJob& job);
  // Has an unfinished job's handler told that it is cancelled, as soon as may be.
  void AskToEnd(LiveJob& job);

  // Gives a job that has not started the payload of a submission with the same debounce key.
  void Merge(LiveJob& job, const Spec& later);
  // Ends the job's run. With a `due_us` of 0 it is queued again at once.
  void Suspend(LiveJob& job, internal::Wakeup wakeup, uint64_t due_us);
  // Ends the job's run at no cost to it, and queues it again.
  void Interrupt(LiveJob& job, const absl::Status& reason);
  // Runs a job whose history has been cut short. It has not succeeded.
  void Rewind(LiveJob& job);

  // Concludes the run with this number once the job can finish, unless the run has ended by then.
  void ConcludeWhenFinishable(JobId id, uint64_t run, Outcome outcome);
  // Ends the job's run as a failed attempt, unless that has ended by the time that it can.
  void TimeOut(const LiveJob& job);
  // The job's worker or kernel has died. It loses no attempt.
  void Lose(LiveJob& job, Evidence evidence);
  // Queues a job that has no run, ahead of all that were accepted after it.
  void Requeue(LiveJob& job);
  absl::Status Retry(LiveJob& job);
  // Whether the kind may have one more unfinished job, for a reason other than its backlog.
  absl::Status CheckKind(const Kind& kind) const;
  // For a finished job.
  void Expire(LiveJob& job);
  void EraseState(LiveActor& actor);

 private:
  static void EndRun(LiveJob& job, const absl::Status& reason);
  // When and where the job's run began, in case it fails.
  v1::AttemptError DescribeRun(const LiveJob& job);
  void Join(LiveJob& job);
  // For an outcome that is not a plain success within the limits.
  void ConcludeOther(LiveJob& job, const v1::Outcome& outcome, const v1::Scope* scope);
  // For one that has follow-ups or events, or is over a limit.
  void CheckAndSucceed(LiveJob& job, v1::Success success, v1::AttemptError attempt,
                       const v1::Scope* scope);
  void RecordSuccess(LiveJob& job, std::string result, std::optional<std::string> state);
  void Restart(LiveJob& job, const std::string& payload);
  void Mismatch(LiveJob& job, const std::string& error, v1::AttemptError attempt);
  void PutOff(LiveJob& job, const v1::Failure& snooze, const v1::Scope* scope);
  void FailAttempt(LiveJob& job, const v1::Failure& failure, v1::AttemptError attempt);
  void Finish(LiveJob& job, v1::JobStatus status);
  // The job that held the actor's key has left its backlog.
  void PassKeyOn(LiveActor& actor, uint64_t now_us);
  void AddError(LiveJob& job, const std::string& error, v1::AttemptError attempt = {});
  uint64_t BackoffUs(const LiveJob& job);
  void CountWhenDurable(Stat& counter, size_t amount = 1) {
    context_.committer.CountWhenDurable(counter, amount);
  }

  Context& context_;
  WorkingSet& jobs_;
  Subscribers& subscribers_;
  Outbox& outbox_;
  // Seeded by the clock that the engine is handed, so that a simulation repeats.
  std::mt19937_64 random_{context_.NowUs()};
};

}  // namespace gyre
