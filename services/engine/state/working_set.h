// The jobs and actors that are in memory: a cache of the store's tables, with the changes that have
// not been checkpointed into them. Whatever is changed is in memory first, and stays until the
// change is checkpointed; so what is not in memory is up to date on disk.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "services/engine/state/cache.h"
#include "services/engine/state/histories.h"
#include "services/engine/state/kind_table.h"
#include "services/engine/state/loader.h"
#include "services/engine/state/ranges.h"

namespace gyre {

class WorkingSet {
 public:
  struct Observer {
    // Its queued jobs have changed, or something that one of them lacked has been read.
    absl::AnyInvocable<void(Kind&)> on_queued;
    // The same for a kind's timed queue or, with null, for the ended queue.
    absl::AnyInvocable<void(Kind*)> on_timed;
    // A leased range is being broken up, and this job of it needs a run of its own.
    absl::AnyInvocable<void(const Run&, LiveJob&)> on_lease_divided;
  };

  WorkingSet(Context& context, Observer observer)
      : context_(context), observer_(std::move(observer)) {}

  KindTable& kinds() { return kinds_; }
  Cache& cache() { return cache_; }
  Loader& loader() { return loader_; }
  Histories& histories() { return histories_; }

  OwnedPartition* owned(Partition partition) const { return partitions_[partition].get(); }
  // Takes the tallies, the fingerprints and the jobs of `image`.
  OwnedPartition& Adopt(PartitionImage& image);
  void Pause(OwnedPartition& owned);
  void Drop(OwnedPartition& owned);

  // These two look in memory only. The first breaks up the job's range.
  LiveJob* FindJob(JobId id);
  bool HasInMemory(JobId id) const;
  // Returns the first of its jobs.
  LiveJob& BreakUp(LiveJob& range) { return *FindJob(range.id()); }
  const JobQueue& ended() const { return ended_; }

  // Commits a new job. `actor` is null if it has no key.
  LiveJob& Insert(OwnedPartition& owned, Kind& kind, LiveActor* actor, Origin origin,
                  v1::JobStatus status, uint64_t sort_key);
  // Commits a range of new jobs, as queued. Each spec must pass Ranges::Suits.
  LiveJob& InsertRange(OwnedPartition& owned, Kind& kind, JobId first, int64_t created_us,
                       std::vector<Spec> specs);
  // Commits the new status and sort key of a job or a range, with whatever else has been changed in
  // its progress.
  void Move(LiveJob& job, v1::JobStatus status, uint64_t sort_key);
  // Commits a change of a job's progress that leaves it where it is in its queue.
  void Rewrite(LiveJob& job);
  // The job must be moved in the same commit.
  void SetPayload(LiveJob& job, const std::string& payload);
  // Has a queued job count as running, in memory only.
  void MarkRunning(LiveJob& job);
  void SetState(LiveActor& actor, std::string state);

 private:
  friend class Loader;
  friend class Ranges;

  LiveJob& Place(OwnedPartition& owned, Kind& kind, LiveActor* actor, Origin origin);
  static void Count(Tally& tally, Kind& kind, v1::JobStatus status, int64_t change);
  void SetStatus(LiveJob& job, v1::JobStatus status);
  JobQueue* QueueFor(LiveJob& job);
  void EnterQueue(LiveJob& job);
  void LeaveQueue(LiveJob& job);

  Context& context_;
  Observer observer_;
  OwnedPartitions partitions_;
  PartitionSet active_;  // Owned and not paused.
  JobQueue ended_;
  KindTable kinds_{context_, partitions_};
  Cache cache_{context_, partitions_};
  Histories histories_{context_, cache_};
  Loader loader_{context_, *this};
  Ranges ranges_{*this};
};

}  // namespace gyre
