// Where submissions come in: each is a new job, a second copy of one, or refused for want of room.
// Nobody would hear the refusal of a job from an outbox, so that is kept as a failed job instead.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/engine/messaging/audience.h"

namespace gyre {

// A partition's submissions wait until all that they need is in memory, and are then taken in one
// go. So they keep their order, and no room is freed between two that a router sent together.
// Routers send one batch at a time, which bounds how many wait.
class Intake final : private Runnable {
 public:
  Intake(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, Audience& audience);

  // The partition is owned, and the job has passed CheckJob.
  void Submit(Partition partition, Arrival&& arrival, Asker asker);

  // Takes the receipts and marks of `image`.
  void Adopt(PartitionImage& image);
  void Drop(Partition partition);

 private:
  struct Pending {
    Arrival arrival;
    Asker asker;
    uint64_t fingerprint = 0;
    // The job with that fingerprint, if it had to be read, and whether it is the same job. It may
    // leave memory again before the rest of the batch is ready.
    JobId compared_with = 0;
    absl::Status same;
    // Found anew each time that the partition's submissions are looked at.
    Kind* kind = nullptr;
    LiveActor* actor = nullptr;
  };

  struct Sender {
    internal::ReceiptWindow receipts;
    int64_t used_ns = 0;
  };

  struct Desk {
    std::vector<Pending> pending;
    size_t checking = 0;  // Fingerprints whose jobs are being looked up.
    absl::flat_hash_map<uint64_t, Sender> senders;
    absl::flat_hash_map<uint64_t, uint64_t> marks;
  };

  void Run() override;
  // Returns whether all that it needs is in memory.
  bool Prepare(Shard& shard, Pending& pending);
  void CheckFingerprint(Pending& pending, JobId owner);
  void Take(Shard& shard, Pending& pending);
  // Returns whether the submission's token has been seen before, in which case it is answered.
  bool AnswerIfResent(Desk& desk, Pending& pending);
  void AnswerDuplicate(JobId first, Pending& pending);
  // Returns whether a job from an outbox is the same as `first`. If not, it is made to fail.
  static bool CompareFollowUp(Shard& shard, JobId first, Pending& pending);
  absl::Status CheckRoom(const Pending& pending) const;
  void KeepReceipt(Desk& desk, const Token& token, JobId job);
  void ExpireSenders();

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  Audience& audience_;
  std::array<Desk, kPartitionCount> desks_;
  std::deque<Partition> waiting_;  // Those with something pending.
  bool awaits_lookups_ = false;
  Timer throttle_;
  Timer sender_sweep_;
};

}  // namespace gyre
