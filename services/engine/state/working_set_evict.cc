// How jobs, actors and fingerprints leave memory.

#include <algorithm>
#include <utility>

#include "services/common/prefetch.h"
#include "services/engine/state/working_set.h"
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

constexpr size_t kSweptPerIteration = 512;
constexpr size_t kFingerprintsPerPurge = 250'000;

}  // namespace

size_t WorkingSet::SizeOf(const LiveJob& job) {
  const size_t state = job.actor != nullptr && job.actor->state ? job.actor->state->size() : 0;
  const bool first_of_actor = job.actor != nullptr && job.actor->jobs_in_memory == 1;
  size_t callers = 0;
  for (const std::string& caller : job.callers()) callers += sizeof(std::string) + caller.size();
  return callers +
         kOverheadBytes * (1 + (first_of_actor ? 1 : 0) + 2 * job.progress().errors_size()) +
         job.spec().encoded().size() + job.progress().result().size() +
         std::min(state, kSmallStateBytes);
}

void WorkingSet::FoldEarlyIfLarge() {
  if (changed_bytes_ < kFoldEarlyBytes || std::exchange(folding_early_, true)) return;
  context_.committer.WhenDurable(
      [this] { context_.store.Sync([this] { folding_early_ = false; }); });
}

void WorkingSet::Cache(LiveJob& job) {
  job.listed_bytes = SizeOf(job);
  job.cached_since_ns = context_.loop.NowNs();
  job.cached_in_iteration = context_.loop.stats().iterations.Get();
  cached_bytes_ += job.listed_bytes;
  cached_.PushBack(job);
}

void WorkingSet::Unlist(LiveJob& job) {
  const bool cached = std::exchange(job.cached_since_ns, 0) != 0;
  (cached ? cached_bytes_ : changed_bytes_) -= std::exchange(job.listed_bytes, 0);
  job.Unlink();
}

void WorkingSet::Cache(LiveActor& actor) {
  actor.listed_bytes =
      kIdleActorBytes + actor.name->second.size() + (actor.state ? actor.state->size() : 0);
  actor.idle_since_ns = context_.loop.NowNs();
  idle_actor_bytes_ += actor.listed_bytes;
  idle_actors_.PushBack(actor);
}

void WorkingSet::Unlist(LiveActor& actor) {
  idle_actor_bytes_ -= std::exchange(actor.listed_bytes, 0);
  actor.Unlink();
}

void WorkingSet::Sweep() {
  const int64_t now_ns = context_.loop.NowNs();
  const int64_t iteration = context_.loop.stats().iterations.Get();
  const auto job_may_go = [&](const LiveJob& job) {
    return iteration - job.cached_in_iteration >= kKeepIterations &&
           (now_ns - job.cached_since_ns > kKeepNs ||
            cached_bytes_ > context_.settings.cache_bytes);
  };
  const auto actor_may_go = [&](const LiveActor& actor) {
    return now_ns - actor.idle_since_ns > (actor.backlog == 0 ? kKeepRestingNs : kKeepNs) ||
           idle_actor_bytes_ > context_.settings.cache_bytes;
  };
  for (size_t count = 0; count < kSweptPerIteration; ++count) {
    if (!cached_.empty() && job_may_go(cached_.front())) {
      Evict(cached_.front());
    } else if (!changed_.empty() && changed_.front().changed_at <= folded_) {
      Settle(changed_.front());
    } else if (!idle_actors_.empty() && actor_may_go(idle_actors_.front())) {
      LiveActor& actor = idle_actors_.front();
      Unlist(actor);
      if (actor.blocked.loading_from == kEndOfLine) {
        --actor.name->first->references;
        actor.shard->actors.erase(ActorName(*actor.name));
      } else {
        Cache(actor);
      }
    } else {
      return FoldEarlyIfLarge();
    }
  }
  sweeper_.Start([this] { Sweep(); });
}

void WorkingSet::Settle(LiveJob& job) {
  Unlist(job);
  if (!changed_.empty()) Prefetch(&changed_.front());
  job.shard->jobs.prefetch(job.id());
  if (job.status == v1::JOB_STATUS_RUNNING) return;
  // A large state is not counted in the cache's size, so it stays only while it is being changed.
  if (LiveActor* actor = job.actor; actor != nullptr && actor->state_position <= folded_ &&
                                    actor->state && actor->state->size() > kSmallStateBytes) {
    actor->state = nullptr;
  }
  if (job.status == v1::JOB_STATUS_SUCCEEDED && !job.spec().idempotency_key().empty()) {
    job.shard->fingerprints[Fingerprint(job.spec())].pack = packs_.last;
  }
  // One that stands behind jobs on disk would be of no use before they are read, and it with them.
  if (job.line != nullptr && RankOf(job) < job.line->floor) return Cache(job);
  Evict(job);
}

void WorkingSet::Evict(LiveJob& job) {
  Unlist(job);
  if (job.line != nullptr) {
    job.line->jobs.erase(RankOf(job));
    job.line->floor = std::min(job.line->floor, RankOf(job));
  }
  if (job.actor != nullptr && --job.actor->jobs_in_memory == 0) Cache(*job.actor);
  --job.kind->references;
  job.shard->jobs.erase(job.id());
}

void WorkingSet::PurgeFingerprints() {
  size_t seen = 0;
  for (size_t i = 0; i < kPartitionCount && seen < kFingerprintsPerPurge; ++i) {
    Shard* owner = shard(next_to_purge_++ % kPartitionCount);
    if (owner == nullptr || owner->purged_through_pack == packs_.last_expired) continue;
    owner->purged_through_pack = packs_.last_expired;
    seen += owner->fingerprints.size();
    absl::erase_if(owner->fingerprints, [this](const auto& entry) {
      return entry.second.pack != 0 && entry.second.pack <= packs_.last_expired;
    });
  }
}

}  // namespace gyre
