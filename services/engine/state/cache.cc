#include "services/engine/state/cache.h"

#include <algorithm>
#include <utility>

#include "services/common/prefetch.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

// How long what is up to date on disk stays, if there is room.
constexpr int64_t kKeepNs = 2'000'000'000;
// Even if there is none, what has been read stays long enough to be used.
constexpr int64_t kKeepIterations = 4;
// An actor with no jobs may get more at any time. One with a backlog is read along with its jobs.
constexpr int64_t kKeepRestingNs = 60'000'000'000;

// What a job, or its actor, takes in memory beyond its contents, roughly. An error counts double.
constexpr size_t kOverheadBytes = 512;
constexpr size_t kIdleActorBytes = 288;

// Actors may be read this far past the cache's size before a sweep, which otherwise follows a
// checkpoint.
constexpr size_t kSurplusActorBytes = size_t{16} << 20;
constexpr size_t kSweptPerTurn = 1024;
constexpr size_t kFingerprintsPerPurge = 250'000;

// What it would take if it were broken up, which it may be at any time.
size_t SizeOfRange(const Range& range) {
  size_t bytes = 0;
  for (const Spec& spec : range.specs) bytes += kOverheadBytes + spec.encoded().size();
  for (const std::string& result : range.results) bytes += result.size();
  return bytes;
}

// What the first job's eviction will touch, and the second job itself.
void PrefetchFirstTwo(internal::List<LiveJob>& jobs) {
  if (jobs.empty()) return;
  LiveJob& first = jobs.PopFront();
  if (!jobs.empty()) Prefetch(&jobs.front());
  jobs.PushFront(first);
  PrefetchKey(first.partition->jobs, first.id());
  // The count of the spec's owners lies just before its bytes.
  Prefetch(first.spec().encoded().data(), 1);
  Prefetch(first.actor);
}

}  // namespace

// A finished job holds its actor's whole state until the checkpoint, even if it only read that.
size_t Cache::SizeOf(const LiveJob& job) {
  if (job.range != nullptr) return SizeOfRange(*job.range);
  const size_t state = job.actor != nullptr && job.actor->state ? job.actor->state->size() : 0;
  const bool first_of_actor = job.actor != nullptr && job.actor->jobs_in_memory == 1;
  size_t callers = 0;
  for (const std::string& caller : job.callers()) callers += sizeof(std::string) + caller.size();
  size_t history = 0;
  for (const internal::HistoryRow& row : job.progress().workflow().rows()) {
    history += kOverheadBytes / 4 + row.value().size();
  }
  return callers + history +
         kOverheadBytes * (1 + (first_of_actor ? 1 : 0) + 2 * job.progress().errors_size()) +
         job.spec().encoded().size() + job.progress().result().size() +
         (IsFinished(job.status) ? state : std::min(state, kSmallStateBytes));
}

void Cache::MarkChanged(LiveJob& job) {
  Remove(job);
  job.changed_at = context_.committer.position();
  job.listed_bytes = SizeOf(job);
  changed_bytes_.Add(job.listed_bytes);
  changed_.PushBack(job);
  if (!sweeper_.queued()) CheckpointEarlyIfLarge();
}

void Cache::OnCheckpointed(uint64_t position, BlockRange blocks) {
  checkpointed_ = position;
  blocks_ = blocks;
  PurgeFingerprints();
  Sweep();
}

void Cache::CheckpointEarlyIfLarge() {
  if (changed_bytes_.bytes() < kCheckpointEarlyBytes || std::exchange(checkpointing_early_, true))
    return;
  context_.committer.Checkpoint([this] { checkpointing_early_ = false; });
}

void Cache::Add(LiveJob& job) {
  job.listed_bytes = SizeOf(job);
  job.cached_since_ns = context_.NowNs();
  job.cached_in_iteration = context_.loop.stats().iterations.Get();
  cached_bytes_ += job.listed_bytes;
  cached_.PushBack(job);
  if (cached_bytes_ > 2 * context_.settings.cache_bytes) sweeper_.Later();
}

void Cache::Remove(LiveJob& job) {
  const bool cached = std::exchange(job.cached_since_ns, 0) != 0;
  if (cached) {
    cached_bytes_ -= job.listed_bytes;
  } else {
    changed_bytes_.Remove(job.listed_bytes);
  }
  job.listed_bytes = 0;
  job.Unlink();
}

void Cache::Add(LiveActor& actor) {
  actor.listed_bytes =
      kIdleActorBytes + actor.name->second.size() + (actor.state ? actor.state->size() : 0);
  actor.idle_since_ns = context_.NowNs();
  idle_actor_bytes_ += actor.listed_bytes;
  idle_actors_.PushBack(actor);
  if (idle_actor_bytes_ > context_.settings.cache_bytes + kSurplusActorBytes) sweeper_.Later();
}

void Cache::Remove(LiveActor& actor) {
  idle_actor_bytes_ -= std::exchange(actor.listed_bytes, 0);
  actor.Unlink();
}

void Cache::Sweep() {
  const Context::Instant instant(context_);
  const int64_t now_ns = context_.NowNs();
  const int64_t iteration = context_.loop.stats().iterations.Get();
  const auto job_may_go = [&](const LiveJob& job) {
    return iteration - job.cached_in_iteration >= kKeepIterations &&
           (now_ns - job.cached_since_ns > kKeepNs ||
            cached_bytes_ > context_.settings.cache_bytes);
  };
  const auto actor_may_go = [&](const LiveActor& actor) {
    // A purge sets a state with no job to keep the actor here.
    if (actor.state_position > checkpointed_) return false;
    return now_ns - actor.idle_since_ns > (actor.backlog == 0 ? kKeepRestingNs : kKeepNs) ||
           idle_actor_bytes_ > context_.settings.cache_bytes;
  };
  for (size_t count = 0; count < kSweptPerTurn; ++count) {
    if (!cached_.empty() && job_may_go(cached_.front())) {
      Evict(cached_.front());
    } else if (!changed_.empty() && changed_.front().changed_at <= checkpointed_) {
      Settle(changed_.front());
    } else if (!idle_actors_.empty() && actor_may_go(idle_actors_.front())) {
      LiveActor& actor = idle_actors_.front();
      Remove(actor);
      if (actor.blocked.loading_from == kEndOfQueue) {
        --actor.name->first->references;
        actor.partition->actors.erase(ActorName(*actor.name));
      } else {
        Add(actor);
      }
    } else {
      return CheckpointEarlyIfLarge();
    }
  }
  sweeper_.Later();
}

void Cache::Settle(LiveJob& job) {
  Remove(job);
  PrefetchFirstTwo(changed_);
  if (job.status == v1::JOB_STATUS_RUNNING) return;
  // A large state is not counted in the cache's size, so it stays only while it is being changed.
  if (LiveActor* actor = job.actor; actor != nullptr && actor->state_position <= checkpointed_ &&
                                    actor->state && actor->state->size() > kSmallStateBytes) {
    actor->state = nullptr;
  }
  if (job.status == v1::JOB_STATUS_SUCCEEDED && !job.spec().idempotency_key().empty()) {
    const auto owner = job.partition->fingerprints.find(Fingerprint(job.spec()));
    if (owner != job.partition->fingerprints.end() && owner->second.job == job.id()) {
      owner->second.block = blocks_.last;
    }
  }
  // One that stands behind jobs on disk would be of no use before they are read, and it with them.
  if (job.queue != nullptr && SortKeyOf(job) < job.queue->floor) return Add(job);
  Evict(job);
}

void Cache::Evict(LiveJob& job) {
  Remove(job);
  const auto leave_to_disk = [](JobQueue& queue, SortKey key) {
    queue.jobs.erase(key);
    queue.floor = std::min(queue.floor, key);
  };
  if (job.queue != nullptr) leave_to_disk(*job.queue, SortKeyOf(job));
  if (job.expiring_queue != nullptr) leave_to_disk(*job.expiring_queue, job.ExpiringKey());
  if (job.actor != nullptr && --job.actor->jobs_in_memory == 0) Add(*job.actor);
  --job.kind->references;
  if (job.range != nullptr) {
    job.partition->ranges.erase(job.last_id());
  } else {
    job.partition->jobs.erase(job.id());
  }
}

void Cache::PurgeFingerprints() {
  size_t seen = 0;
  for (size_t i = 0; i < kPartitionCount && seen < kFingerprintsPerPurge; ++i) {
    OwnedPartition* owner = partitions_[next_to_purge_++ % kPartitionCount].get();
    if (owner == nullptr || owner->purged_through_block == blocks_.last_expired) continue;
    owner->purged_through_block = blocks_.last_expired;
    seen += owner->fingerprints.size();
    absl::erase_if(owner->fingerprints, [this](const auto& entry) {
      return entry.second.block != 0 && entry.second.block <= blocks_.last_expired;
    });
  }
}

}  // namespace gyre
