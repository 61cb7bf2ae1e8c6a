// Cancels, retries and erases jobs on request.
//
// A changed job stays in memory, whole, until its change is checkpointed, and one request can name
// a thousand large jobs. So they are read a few at a time, and changed in pages that are sized by
// bytes, with a checkpoint after each.
#pragma once

#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

#include "services/engine/lifecycle/lifecycle.h"

namespace gyre {

// Used on the loop's thread. The askers' routers bound how many changes wait.
class ManualChanges final : private Runnable {
 public:
  enum class Action : uint8_t { kCancel, kForceCancel, kRetry, kErase };

  struct Change {
    // As it was asked for.
    internal::Request AsRequest() const;

    JobId job;
    Action action;
    Asker asker;
    bool acknowledged = false;
  };
  // Returns whether another part of the engine has taken the change over, and will answer.
  using HandOver = absl::AnyInvocable<bool(const LiveJob&, const Change&)>;

  ManualChanges(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, HandOver hand_over)
      : context_(context), jobs_(jobs), lifecycle_(lifecycle), hand_over_(std::move(hand_over)) {}

  // Each answers with the job as the change leaves it. Retries take effect in the order asked.
  void Cancel(JobId job, bool force, Asker asker);
  void Retry(JobId job, Asker asker);

  // Each gets an empty reply.
  void Erase(JobId job, Asker asker) { Add({job, Action::kErase, std::move(asker)}); }
  void EraseState(Partition partition, const v1::GetStateRequest& actor, const Asker& asker);

 private:
  static constexpr size_t kFirstReadJobs = 64;

  void Add(Change change);
  // Tells its asker, once, that it must wait.
  void Acknowledge(Change& change);
  // Starts the next read.
  void Run() override;
  void Read(Change change);
  void OnRead(Change change, const absl::StatusOr<LiveJob*>& job);
  void Apply(Change change, const absl::StatusOr<LiveJob*>& job);
  void EndRead();

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  HandOver hand_over_;
  std::deque<Change> waiting_;
  std::vector<Change> postponed_;  // Were read, and did not fit on the page.
  bool busy_ = false;              // With a read, or with a checkpoint.
  size_t read_jobs_ = kFirstReadJobs;
  size_t reading_ = 0;
  size_t largest_bytes_ = 0;  // Of the jobs of this read.
  size_t page_bytes_ = 0;
};

}  // namespace gyre
