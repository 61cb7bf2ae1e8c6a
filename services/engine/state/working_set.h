// The jobs and actors that are in memory: a cache of the store's tables, with the changes that have
// not been folded into them.
//
// Whatever is changed is in memory first, and stays until the change is folded; so what is not in
// memory is up to date on disk. A job in memory has its actor there too. Everything else is read
// when it is needed and leaves soon after, so memory does not grow with the backlog.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "kernel/phase_handles.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

// A method that finds something missing from memory starts to read it and returns null or false.
// Ask again from Store::AfterLookups. A pointer is good until the caller returns to the loop.
class WorkingSet {
 public:
  struct Observer {
    // Its queued jobs have changed, or something that one of them lacked has been read.
    absl::AnyInvocable<void(Kind&)> on_queued;
    // The same for the timed and the ended line.
    Callback on_timed;
  };

  // Gets NOT_FOUND, Context::NotOwned, or why the store could not be read, in place of a job.
  using JobCallback = absl::AnyInvocable<void(absl::StatusOr<LiveJob*>)>;

  WorkingSet(Context& context, Observer observer);

  // It takes no room in the registry until it has an unfinished job or a worker.
  Kind& KindNamed(std::string_view name);
  // If not, nothing of that kind is in memory.
  bool Knows(const std::string& kind) const { return kinds_.contains(kind); }

  Shard* shard(Partition partition) const { return shards_[partition].get(); }
  // Takes the tallies, the fingerprints and the jobs of `image`.
  Shard& Adopt(PartitionImage& image);
  void Pause(Shard& shard);
  void Drop(Shard& shard);

  // Looks in memory only.
  LiveJob* FindJob(JobId id) const;
  // Calls `then`, at once if the job is in memory.
  void WithJob(JobId id, JobCallback then);
  LiveActor* Actor(Shard& shard, Kind& kind, std::string_view key);
  bool HasState(LiveActor& actor);

  // The first job of a line; also null if the line is empty.
  LiveJob* FirstQueued(Kind& kind, int tier, Line& line);
  LiveJob* FirstBlocked(LiveActor& actor);
  LiveJob* FirstTimed();
  LiveJob* FirstEnded();
  const Line& timed() const { return timed_; }
  const Line& ended() const { return ended_; }

  // Whether so much waits to be folded that nothing more should be changed for now, unless it is to
  // end an attempt. Submissions stop first, so that they cannot keep jobs from running.
  bool Crowded() const { return changed_bytes_ >= 4 * kFoldEarlyBytes; }
  bool CrowdedForSubmissions() const { return changed_bytes_ >= 3 * kFoldEarlyBytes; }

  // Commits a new job. `actor` is null if it has no key.
  LiveJob& Insert(Shard& shard, Kind& kind, LiveActor* actor, Origin origin, v1::JobStatus status,
                  uint64_t rank);
  // Commits a job's new status and rank, with whatever else has been changed in its progress.
  void Move(LiveJob& job, v1::JobStatus status, uint64_t rank);
  // Has a queued job count as running, in memory only.
  void MarkRunning(LiveJob& job);
  void SetState(LiveActor& actor, std::string state);

 private:
  // A change of status is small on disk, yet holds its whole job in memory.
  static constexpr size_t kFoldEarlyBytes = size_t{24} << 20;

  LiveJob& Place(Shard& shard, Kind& kind, LiveActor* actor, Origin origin);
  static void Count(Tally& tally, Kind& kind, v1::JobStatus status, int64_t change);
  void SetStatus(LiveJob& job, v1::JobStatus status);
  Line* LineFor(LiveJob& job);
  void EnterLine(LiveJob& job);
  void LeaveLine(LiveJob& job);
  void MarkChanged(LiveJob& job);

  // Reading; in working_set_load.cc.
  using LoadedLine = absl::AnyInvocable<Line*()>;
  static bool NeedsLoad(const Line& line);
  static LiveJob* FirstInMemory(const Line& line);
  void LoadLine(Line& line, std::string name, const PartitionSet& partitions, LoadedLine on_loaded);
  void LoadActor(const Kind& kind, std::string_view key, bool any_size);
  void Install(Found& found);
  void Install(internal::ActorRecord& record);

  // Leaving memory; in working_set_evict.cc.
  static size_t SizeOf(const LiveJob& job);
  void FoldEarlyIfLarge();
  void Cache(LiveJob& job);
  // Takes it off whichever of the two lists it is on.
  void Unlist(LiveJob& job);
  void Cache(LiveActor& actor);
  void Unlist(LiveActor& actor);
  void Sweep();
  void Settle(LiveJob& job);
  void Evict(LiveJob& job);
  void PurgeFingerprints();
  // In working_set_kinds.cc.
  void ForgetKinds();

  Context& context_;
  Observer observer_;
  absl::node_hash_map<std::string, Kind> kinds_;
  bool forgetting_kinds_ = false;
  Line timed_;
  Line ended_;
  internal::List<LiveJob> changed_;  // By changed_at.
  size_t changed_bytes_ = 0;
  bool folding_early_ = false;
  internal::List<LiveJob> cached_;  // Oldest first.
  size_t cached_bytes_ = 0;
  internal::List<LiveActor> idle_actors_;  // Oldest first.
  size_t idle_actor_bytes_ = 0;
  absl::flat_hash_set<ActorName> loading_actors_;
  PartitionSet active_;  // Owned and not paused.
  std::array<std::unique_ptr<Shard>, kPartitionCount> shards_;

  uint64_t folded_ = 0;
  PackRange packs_;
  Partition next_to_purge_ = 0;
  Immediate sweeper_;
};

}  // namespace gyre
