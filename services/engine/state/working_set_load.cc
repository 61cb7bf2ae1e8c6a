// How jobs and actors come into memory.

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/engine/state/working_set.h"
#include "services/protocol/packed.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr uint32_t kMinJobsPerLoad = 4;
constexpr uint32_t kMaxJobsPerLoad = 1024;

}  // namespace

void WorkingSet::WithJob(JobId id, JobCallback then) {
  const auto answer = [this, id](JobCallback& callback) {
    if (shard(PartitionOf(id)) == nullptr) return callback(Context::NotOwned());
    LiveJob* job = FindJob(id);
    if (job != nullptr && job->status != v1::JOB_STATUS_UNSPECIFIED) return callback(job);
    // A successor may have accepted it, and to deny it would look like its loss.
    context_.committer.PassFence();
    callback(absl::NotFoundError(absl::StrCat("there is no job ", FormatJobId(id))));
  };
  if (shard(PartitionOf(id)) == nullptr || FindJob(id) != nullptr) return answer(then);
  context_.store.Find(JobLookup{id},
                      [this, answer, then = std::move(then)](absl::StatusOr<Found> found) mutable {
                        if (!found.ok()) return then(found.status());
                        Install(*found);
                        answer(then);
                      });
}

LiveActor* WorkingSet::Actor(Shard& shard, Kind& kind, std::string_view key) {
  LiveActor* actor = shard.FindActor(kind, key);
  if (actor == nullptr && loading_actors_.emplace(&kind, key).second) LoadActor(kind, key, false);
  return actor;
}

bool WorkingSet::HasState(LiveActor& actor) {
  if (actor.state != nullptr) return true;
  if (!std::exchange(actor.loading_state, true)) {
    LoadActor(*actor.name->first, actor.name->second, /*any_size=*/true);
  }
  return false;
}

void WorkingSet::LoadActor(const Kind& kind, std::string_view key, bool any_size) {
  ++kind.references;
  context_.store.Find(ActorLookup{kind.name, std::string(key), any_size},
                      [this, name = ActorName(&kind, key), any_size](absl::StatusOr<Found> found) {
                        // No job is at fault, so none fails: they wait for the next incarnation.
                        if (!found.ok()) return context_.store.Fail(found.status());
                        --name.first->references;
                        if (!any_size) loading_actors_.erase(name);
                        Install(*found);
                        if (any_size) observer_.on_queued(KindNamed(name.first->name));
                      });
}

bool WorkingSet::NeedsLoad(const Line& line) {
  return line.loading_from == kEndOfLine && line.floor != kEndOfLine &&
         FirstInMemory(line) == nullptr;
}

LiveJob* WorkingSet::FirstInMemory(const Line& line) {
  const auto first = line.jobs.begin();
  return first != line.jobs.end() && first->first < line.Unknown() ? first->second : nullptr;
}

LiveJob* WorkingSet::FirstQueued(Kind& kind, int tier, Line& line) {
  if (NeedsLoad(line)) {
    LoadLine(line, QueuedLine(kind.name, tier), active_, [this, &kind, &line] {
      observer_.on_queued(kind);
      return &line;
    });
  }
  return FirstInMemory(line);
}

LiveJob* WorkingSet::FirstBlocked(LiveActor& actor) {
  if (NeedsLoad(actor.blocked)) {
    const Partition partition = actor.shard->partition;
    // The actor stays while it loads, unless its whole shard goes.
    LoadLine(actor.blocked, BlockedLine(actor.name->first->name, actor.name->second),
             PartitionSet().set(partition),
             [this, partition, &actor] { return shard(partition) ? &actor.blocked : nullptr; });
  }
  return FirstInMemory(actor.blocked);
}

LiveJob* WorkingSet::FirstTimed() {
  if (NeedsLoad(timed_)) {
    LoadLine(timed_, kTimedLine, active_, [this] {
      observer_.on_timed();
      return &timed_;
    });
  }
  return FirstInMemory(timed_);
}

LiveJob* WorkingSet::FirstEnded() {
  if (NeedsLoad(ended_)) {
    LoadLine(ended_, kEndedLine, active_, [this] {
      observer_.on_timed();
      return &ended_;
    });
  }
  return FirstInMemory(ended_);
}

void WorkingSet::LoadLine(Line& line, std::string name, const PartitionSet& partitions,
                          LoadedLine on_loaded) {
  // The floor starts afresh, to catch what is evicted or adopted in the meantime.
  line.loading_from = std::exchange(line.floor, kEndOfLine);
  const size_t limit =
      std::clamp<size_t>(size_t{2} * std::exchange(line.left, 0), kMinJobsPerLoad, kMaxJobsPerLoad);
  context_.store.Find(
      LineLookup{std::move(name), line.loading_from, partitions, limit},
      [this, on_loaded = std::move(on_loaded)](absl::StatusOr<Found> found) mutable {
        if (!found.ok()) return context_.store.Fail(found.status());
        Line* loaded = on_loaded();
        if (loaded == nullptr) return;
        // Rows of jobs that have moved on since the last fold count as appetite too.
        for (const internal::JobRecord& record : found->jobs) {
          if (FindJob(record.id()) != nullptr) ++loaded->left;
        }
        Install(*found);
        loaded->loading_from = kEndOfLine;
        loaded->floor = std::min(loaded->floor, found->next);
      });
}

void WorkingSet::Install(Found& found) {
  for (internal::ActorRecord& actor : found.actors) Install(actor);
  for (internal::JobRecord& record : found.jobs) {
    Shard* owner = shard(PartitionOf(record.id()));
    if (owner == nullptr || owner->jobs.contains(record.id())) continue;
    Kind& kind = KindNamed(record.spec().kind());
    const v1::JobStatus status = record.progress().status();
    LiveActor* actor =
        status == v1::JOB_STATUS_SUCCEEDED ? nullptr : owner->FindActor(kind, record.spec().key());
    LiveJob& job = Place(*owner, kind, actor,
                         {record.id(),
                          record.created_us(),
                          {record.callers().begin(), record.callers().end()},
                          Spec(record.spec())});
    job.progress().Swap(record.mutable_progress());
    job.status = status;
    EnterLine(job);
    if (status != v1::JOB_STATUS_RUNNING) Cache(job);
  }
  for (const FoundRun& run : found.runs) {
    Shard* owner = shard(PartitionOf(run.first));
    if (owner == nullptr) continue;
    SpecView shared;
    if (!shared.Read(run.spec)) {
      return context_.store.Fail(absl::DataLossError("a job's record cannot be decoded"));
    }
    Kind& kind = KindNamed(shared.kind());
    std::string_view payloads = run.payloads;
    std::string encoded;
    for (uint32_t place = 0; place < run.count; ++place) {
      const JobId id = IdInRun(run.first, place);
      const std::string_view payload = PopBytes(payloads);
      if (owner->jobs.contains(id)) continue;
      AppendField(encoded.assign(run.spec), v1::JobSpec::kPayloadFieldNumber, payload);
      Spec spec;
      std::ignore = spec.Read(encoded);
      LiveJob& job = Place(*owner, kind, nullptr, {id, run.created_us, {}, std::move(spec)});
      job.progress().set_status(run.status);
      job.progress().set_rank(run.first_rank + place);
      job.progress().set_attempts(run.attempts);
      job.status = run.status;
      EnterLine(job);
      if (run.status != v1::JOB_STATUS_RUNNING) Cache(job);
    }
  }
  if (cached_bytes_ > 2 * context_.settings.cache_bytes) sweeper_.Start([this] { Sweep(); });
}

void WorkingSet::Install(internal::ActorRecord& record) {
  Shard* owner = shard(HashActor(record.kind(), record.key()) % kPartitionCount);
  if (owner == nullptr) return;
  const auto [entry, is_new] =
      owner->actors.try_emplace(ActorName(&KindNamed(record.kind()), record.key()));
  LiveActor& actor = entry->second;
  if (is_new) {
    actor.shard = owner;
    actor.name = &entry->first;
    ++actor.name->first->references;
    actor.version = record.version();
    actor.backlog = record.backlog();
    if (actor.backlog > 1) actor.blocked.floor = {};
  }
  if (record.has_state()) {
    actor.loading_state = false;
    if (actor.state == nullptr) {
      actor.state = std::make_shared<const std::string>(std::move(*record.mutable_state()));
    }
  }
  if (actor.jobs_in_memory > 0) return;
  Unlist(actor);
  Cache(actor);
}

}  // namespace gyre
