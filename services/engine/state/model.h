// Jobs, actors and kinds as the engine holds them in memory. WorkingSet owns them all.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "gyre/internal/peer.pb.h"
#include "kernel/internal/list.h"
#include "services/engine/commit/settings.h"
#include "services/engine/state/origin.h"
#include "services/engine/state/turns.h"
#include "services/metrics/kernel_stats.h"
#include "services/metrics/kind_registry.h"
#include "services/protocol/records.h"
#include "services/protocol/times.h"
#include "services/sdk/job.h"
#include "services/store/backend.h"

namespace gyre {

struct LiveJob;
struct OwnedPartition;

// The jobs of one kind, over all partitions. Its link queues it for a turn of the scheduler.
struct Kind : internal::Link {
  Kind(KindRegistry& registry, std::string_view kind) : name(kind), stats(registry, kind) {}

  const std::string name;
  Policy policy;
  KindRegistry::Ref stats;
  const Handler* handler = nullptr;
  RunTime run_time;
  std::map<int, Turns, std::greater<>> turns;  // By urgency.
  // Whether any of those has a group besides that of the jobs without one.
  bool grouped = false;
  int discovering = 0;  // Searches for groups on disk that have yet to bring anything.
  // What the rules said of it, as of their generation `rules_seen`.
  bool held = false;
  bool limited = false;
  uint64_t rules_seen = 0;
  // Its gates that wait for a first answer, and the slots that are kept for those which have had
  // permits and no slot for them.
  uint32_t new_gates_asking = 0;
  uint32_t kept_slots = 0;
  JobQueue timed;
  int64_t backlog = 0;  // Of unfinished jobs.
  // Attempts in this kernel, and those of them that wait for a call.
  size_t running = 0;
  size_t calling = 0;
  // Those of them that wait for their starts to be recorded; see runner.h.
  size_t recording = 0;
  size_t attempts_to_record = 0;
  bool awaits_commit = false;
  bool has_workflow_worker = false;
  // A kind that is not in use may be destroyed, so whatever keeps a pointer to one counts itself
  // here. Its link, the loads of its queues and its tallies need not.
  mutable size_t references = 0;
  bool leaving = false;
  bool has_alarm = false;
};

// An actor's state; null while it is not in memory.
using SharedState = std::shared_ptr<const std::string>;

using ActorName = std::pair<const Kind*, std::string>;

// In memory while one of its jobs is, and for a while longer, during which its link is in use.
struct LiveActor : internal::Link {
  OwnedPartition* partition = nullptr;
  const ActorName* name = nullptr;
  SharedState state;
  uint64_t version = 0;
  uint64_t state_position = 0;  // Of the commit that last set it.
  bool loading_state = false;
  JobQueue blocked;
  size_t backlog = 0;
  // With a backlog: the job that holds its key, or 0 if that has not changed since it was read.
  JobId head = 0;
  uint32_t jobs_in_memory = 0;
  uint32_t listed_bytes = 0;  // What it counts for while it is idle.
  int64_t idle_since_ns = 0;
};

// An attempt in progress, in this kernel or on a worker. Destroying it ends it, to no effect.
class Run {
 public:
  // Whatever should end with it.
  class Companion {
   public:
    virtual ~Companion() = default;
  };

  explicit Run(uint64_t number) : number_(number) {}
  virtual ~Run() = default;

  // Tells it from the job's other attempts.
  uint64_t number() const { return number_; }

  // Called before it is destroyed, unless its partition is going: OK if its own outcome ended it.
  virtual void OnEnd(const absl::Status& reason) = 0;

  // Whether its worker's stream has ended, and no other has taken it up.
  virtual bool IsAway() const { return false; }

  // Since it began.
  virtual absl::Duration Age() const = 0;
  uint64_t StartedUs(uint64_t now_us) const { return now_us - std::min(now_us, Micros(Age())); }

  // Has its timeout count from now, by the loop's clock.
  void Renew(int64_t now_ns) {
    renewed_ns_ = now_ns;
    leeway = {};
  }
  // Until it times out. `age` is the time since it began.
  absl::Duration TimeLeft(absl::Duration timeout, absl::Duration age, int64_t now_ns) const {
    return timeout + leeway - (renewed_ns_ ? absl::Nanoseconds(now_ns - *renewed_ns_) : age);
  }
  // Whether a timer that was started for its first timeout may be too early.
  bool extended() const { return renewed_ns_.has_value() || leeway != absl::ZeroDuration(); }

  // For the time that it has spent waiting, since it was last renewed.
  absl::Duration leeway;
  std::unique_ptr<Companion> companion;
  // Empty for a handler in this kernel, and until the worker has been heard from.
  std::string worker;

 private:
  const uint64_t number_;
  std::optional<int64_t> renewed_ns_;
};

// How many jobs one partition has of one kind, by status.
using Tally = std::array<int64_t, kStatusCount>;

// Keyless jobs for workers mostly come, run and succeed together. So one LiveJob can stand for a
// range of them: up to kMaxJobsPerRun, with consecutive ids, that differ only in their payloads and
// results. It describes the first. They are all queued or all leased, with consecutive sort keys,
// or they have all succeeded at once.
//
// Whoever asks WorkingSet for a job by its id gets it alone, which breaks up its range. So only
// admission, dispatch and the outcomes of leases know of ranges.
struct Range {
  std::vector<Spec> specs;
  std::vector<std::string> results;  // Empty if no job has one.
};

// Its link is among the jobs with changes to checkpoint, or among those that could leave memory.
struct LiveJob : internal::Link {
  // Those of a JobRecord.
  JobId id() const { return origin.id; }
  const Spec& spec() const { return origin.spec; }
  int64_t created_us() const { return origin.created_us; }
  const std::vector<std::string>& callers() const { return origin.callers; }
  const internal::Progress& progress() const { return changing; }
  internal::Progress& progress() { return changing; }

  // How many jobs it stands for.
  size_t count() const { return range != nullptr ? range->specs.size() : 1; }
  JobId last_id() const { return IdInRun(id(), count() - 1); }

  SortKey ExpiringKey() const { return {DeadlineOf(*this), id()}; }
  bool IsRun(uint64_t number) const { return run != nullptr && run->number() == number; }
  absl::Duration timeout() const {
    return spec().has_timeout() ? ToDuration(spec().timeout()) : kind->policy.timeout;
  }

  Origin origin;
  internal::Progress changing;
  OwnedPartition* partition = nullptr;
  Kind* kind = nullptr;
  Tally* tally = nullptr;
  LiveActor* actor = nullptr;  // Null without a key, and may be once it has succeeded.
  // The record's, except that this is running while a handler in the kernel has the job.
  v1::JobStatus status = v1::JOB_STATUS_UNSPECIFIED;
  JobQueue* queue = nullptr;
  JobQueue* expiring_queue = nullptr;
  Group* group = nullptr;  // While it is running, or queued and in its queue.
  // The commits with its latest change, and with the latest one that a handler must wait for.
  uint64_t changed_at = 0;
  uint64_t starts_after = 0;
  // What it counts for in the size of the list that it is on.
  size_t listed_bytes = 0;
  int64_t cached_since_ns = 0;  // 0 unless it could leave memory.
  int64_t cached_in_iteration = 0;
  std::unique_ptr<Run> run;
  std::unique_ptr<Range> range;
};

// A partition that the kernel owns.
struct OwnedPartition {
  // Null for a job that is in a range.
  LiveJob* FindJob(JobId id) {
    const auto found = jobs.find(id);
    return found == jobs.end() ? nullptr : found->second.get();
  }
  // The one that has this job.
  LiveJob* FindRange(JobId id) {
    const auto found = ranges.lower_bound(id);
    return found == ranges.end() || found->second->id() > id ? nullptr : found->second.get();
  }
  bool HasInMemory(JobId id) { return jobs.contains(id) || FindRange(id) != nullptr; }
  // Forgets a fingerprint, unless a later job has it.
  void Disown(uint64_t fingerprint, JobId job) {
    const auto owner = fingerprints.find(fingerprint);
    if (owner != fingerprints.end() && owner->second.job == job) fingerprints.erase(owner);
  }
  LiveActor* FindActor(const Kind& kind, std::string_view key) {
    const auto found = actors.find(ActorName(&kind, key));
    return found == actors.end() ? nullptr : &found->second;
  }

  Partition number = 0;
  absl::node_hash_map<ActorName, LiveActor> actors;
  absl::flat_hash_map<JobId, std::unique_ptr<LiveJob>> jobs;
  absl::btree_map<JobId, std::unique_ptr<LiveJob>> ranges;  // By their last ids.
  // The rest covers the jobs on disk too.
  absl::node_hash_map<Kind*, Tally> tallies;
  absl::flat_hash_map<uint64_t, FingerprintOwner> fingerprints;
  uint64_t purged_through_block = 0;
  size_t running = 0;  // In this kernel.
  // If its last owner died: no job that was accepted after this can have been the cause.
  uint64_t abandoned_at_tick = 0;
  // It is being given up: its jobs stand in none of the kernel's queues.
  bool paused = false;
};

// By partition; null for those that the kernel does not own.
using OwnedPartitions = std::array<std::unique_ptr<OwnedPartition>, kPartitionCount>;

}  // namespace gyre
