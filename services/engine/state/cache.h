// Decides how long jobs, actors and fingerprints stay in memory. Whatever has been changed stays
// until the change is checkpointed, and a job's actor stays as long as the job. The rest leaves
// soon, so memory does not grow with the backlog.
#pragma once

#include <cstddef>
#include <cstdint>

#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

class Cache {
 public:
  // From here on nothing more should be changed, unless it is to end an attempt.
  static constexpr size_t kMaxChangedBytes = size_t{96} << 20;
  // What comes in bulk stops well before that, and before the journal would hold up every commit.
  static constexpr size_t kBulkChangedBytes = size_t{64} << 20;
  static constexpr size_t kBulkUncheckpointedBytes = size_t{16} << 20;

  Cache(Context& context, OwnedPartitions& partitions)
      : context_(context), partitions_(partitions) {}

  // The memory of the jobs whose changes wait to be checkpointed.
  Backpressure& changed() { return changed_bytes_; }
  bool HasRoomForBulk(Runnable& waiter) {
    return changed_bytes_.HasRoom(kBulkChangedBytes, waiter) &&
           context_.committer.uncheckpointed().HasRoom(kBulkUncheckpointedBytes, waiter);
  }

  // The open commit has a change of this job.
  void MarkChanged(LiveJob& job);
  // Each is up to date on disk, and may leave.
  void Add(LiveJob& job);
  void Add(LiveActor& actor);
  // Each stays until it is added or changed again.
  void Remove(LiveJob& job);
  void Remove(LiveActor& actor);

  void OnCheckpointed(uint64_t position, BlockRange blocks);

 private:
  // A change of status is small on disk, yet holds its whole job in memory.
  static constexpr size_t kCheckpointEarlyBytes = kMaxChangedBytes / 4;

  static size_t SizeOf(const LiveJob& job);
  void CheckpointEarlyIfLarge();
  void Sweep();
  void Settle(LiveJob& job);
  void Evict(LiveJob& job);
  void PurgeFingerprints();

  Context& context_;
  OwnedPartitions& partitions_;
  internal::List<LiveJob> changed_;  // By changed_at.
  Backpressure changed_bytes_{context_.engine};
  bool checkpointing_early_ = false;
  internal::List<LiveJob> cached_;  // Oldest first.
  size_t cached_bytes_ = 0;
  internal::List<LiveActor> idle_actors_;  // Oldest first.
  size_t idle_actor_bytes_ = 0;
  uint64_t checkpointed_ = 0;
  BlockRange blocks_;
  Partition next_to_purge_ = 0;
  Part sweeper_{context_.engine, [this] { Sweep(); }};
};

}  // namespace gyre
