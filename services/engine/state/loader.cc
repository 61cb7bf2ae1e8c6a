#include "services/engine/state/loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "services/engine/state/working_set.h"
#include "services/protocol/packed.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr uint32_t kMinJobsPerLoad = 4;
constexpr uint32_t kMaxJobsPerLoad = 4096;

}  // namespace

void Loader::WithJob(JobId id, JobCallback then) {
  const auto answer = [this, id](JobCallback& callback) {
    if (jobs_.owned(PartitionOf(id)) == nullptr) return callback(Context::NotOwned());
    LiveJob* job = jobs_.FindJob(id);
    if (job != nullptr && job->status != v1::JOB_STATUS_UNSPECIFIED) return callback(job);
    // A successor may have accepted it, and to deny it would look like its loss.
    context_.committer.PassFence();
    callback(NoSuchJob(id));
  };
  if (jobs_.owned(PartitionOf(id)) == nullptr || jobs_.FindJob(id) != nullptr) return answer(then);
  context_.store.Find(JobLookup{id},
                      [this, answer, then = std::move(then)](absl::StatusOr<Found> found) mutable {
                        if (!found.ok()) return then(found.status());
                        Install(*found);
                        answer(then);
                      });
}

void Loader::WithJobInOrder(JobId id, JobCallback then) {
  WithJob(id, [](const absl::StatusOr<LiveJob*>&) {});
  context_.store.AfterLookups(
      [this, id, then = std::move(then)]() mutable { WithJob(id, std::move(then)); });
}

LiveActor* Loader::Actor(OwnedPartition& owned, Kind& kind, std::string_view key) {
  LiveActor* actor = owned.FindActor(kind, key);
  if (actor == nullptr && loading_actors_.emplace(&kind, key).second) LoadActor(kind, key, false);
  return actor;
}

bool Loader::HasState(LiveActor& actor) {
  if (actor.state != nullptr) return true;
  if (!std::exchange(actor.loading_state, true)) {
    LoadActor(*actor.name->first, actor.name->second, /*any_size=*/true);
  }
  return false;
}

void Loader::LoadActor(const Kind& kind, std::string_view key, bool any_size) {
  ++kind.references;
  context_.store.Find(ActorLookup{kind.name, std::string(key), any_size},
                      [this, name = ActorName(&kind, key), any_size](absl::StatusOr<Found> found) {
                        // No job is at fault, so none fails: they wait for the next incarnation.
                        if (!found.ok()) return context_.store.Fail(found.status());
                        --name.first->references;
                        if (!any_size) loading_actors_.erase(name);
                        Install(*found);
                        if (any_size) jobs_.ready().Wake(jobs_.kinds().Named(name.first->name));
                      });
}

bool Loader::NeedsLoad(const JobQueue& queue) {
  return queue.loading_from == kEndOfQueue && queue.floor != kEndOfQueue &&
         queue.FirstInMemory() == nullptr;
}

LiveJob* Loader::FirstQueued(GroupQueue& queue) {
  if (NeedsLoad(queue)) LoadQueued(queue);
  return queue.FirstInMemory();
}

void Loader::TopUp(GroupQueue& queue) {
  if (queue.loading_from != kEndOfQueue || queue.floor == kEndOfQueue) return;
  // The last of its ranges is likely to be whole.
  const size_t jobs = queue.jobs.empty() ? 0 : queue.jobs.rbegin()->second->count();
  if (queue.jobs.size() * jobs <= size_t{4} * queue.left) LoadQueued(queue);
}

void Loader::LoadQueued(GroupQueue& queue) {
  const Turns& turns = *queue.group->turns;
  const int priority = turns.urgency() + (queue.workflows ? kWorkflowOffset : 0);
  LoadQueue(queue, ReadyQueue(turns.kind().name, priority, queue.group->name), std::nullopt,
            [this, &queue] { jobs_.ready().OnChanged(queue); });
}

LiveJob* Loader::FirstBlocked(LiveActor& actor) {
  if (NeedsLoad(actor.blocked)) {
    // The actor stays while it loads, unless its whole partition goes.
    LoadQueue(actor.blocked, BlockedQueue(actor.name->first->name, actor.name->second),
              actor.partition->number, nullptr);
  }
  return actor.blocked.FirstInMemory();
}

LiveJob* Loader::FirstTimed(Kind& kind) {
  if (NeedsLoad(kind.timed)) {
    LoadQueue(kind.timed, TimedQueue(kind.name), std::nullopt,
              [this, &kind] { jobs_.observer_.on_timed(&kind); });
  }
  return kind.timed.FirstInMemory();
}

LiveJob* Loader::FirstEnded() { return FirstOfKernel(jobs_.ended_, kEndedQueue); }
LiveJob* Loader::FirstExpiring() { return FirstOfKernel(jobs_.expiring_, kExpiringQueue); }

LiveJob* Loader::FirstOfKernel(JobQueue& queue, const char* name) {
  if (NeedsLoad(queue)) {
    LoadQueue(queue, name, std::nullopt, [this] { jobs_.observer_.on_timed(nullptr); });
  }
  return queue.FirstInMemory();
}

void Loader::LoadQueue(JobQueue& queue, std::string name, std::optional<Partition> partition,
                       Callback then) {
  // The floor starts afresh, to catch what is evicted or adopted in the meantime.
  queue.loading_from = std::exchange(queue.floor, kEndOfQueue);
  const size_t limit = std::clamp<size_t>(size_t{2} * std::exchange(queue.left, 0), kMinJobsPerLoad,
                                          kMaxJobsPerLoad);
  auto on_found = [this, &queue, partition,
                   then = std::move(then)](absl::StatusOr<Found> found) mutable {
    if (!found.ok()) return context_.store.Fail(found.status());
    if (partition.has_value() && jobs_.owned(*partition) == nullptr) return;
    // Rows of jobs that have moved on since the last checkpoint make the next load larger too.
    for (const internal::JobRecord& record : found->jobs) {
      if (jobs_.HasInMemory(record.id())) ++queue.left;
    }
    for (const FoundRun& run : found->runs) {
      if (jobs_.HasInMemory(run.first)) queue.left += run.count;
    }
    Install(*found);
    queue.loading_from = kEndOfQueue;
    queue.floor = std::min(queue.floor, found->next);
    if (then != nullptr) then();
  };
  const PartitionSet partitions =
      partition.has_value() ? PartitionSet().set(*partition) : jobs_.active_;
  context_.store.Find(QueueLookup{std::move(name), queue.loading_from, partitions, limit},
                      std::move(on_found));
}

void Loader::Install(Found& found) {
  const Context::Instant instant(context_);
  for (internal::ActorRecord& actor : found.actors) Install(actor);
  for (internal::JobRecord& record : found.jobs) Install(record);
  for (const FoundRun& run : found.runs) Install(run);
}

void Loader::Install(internal::JobRecord& record) {
  OwnedPartition* owner = jobs_.owned(PartitionOf(record.id()));
  if (owner == nullptr || owner->HasInMemory(record.id())) return;
  Kind& kind = jobs_.kinds().Named(record.spec().kind());
  const v1::JobStatus status = record.progress().status();
  LiveActor* actor =
      status == v1::JOB_STATUS_SUCCEEDED ? nullptr : owner->FindActor(kind, record.spec().key());
  LiveJob& job = jobs_.Place(*owner, kind, actor,
                             {record.id(),
                              record.created_us(),
                              {record.callers().begin(), record.callers().end()},
                              Spec(record.spec())});
  job.progress().Swap(record.mutable_progress());
  jobs_.Restore(job, status);
}

void Loader::Install(const FoundRun& run) {
  OwnedPartition* owner = jobs_.owned(PartitionOf(run.first));
  if (owner == nullptr) return;
  SpecView shared;
  if (!shared.Read(run.spec)) {
    return context_.store.Fail(absl::DataLossError("a job's record cannot be decoded"));
  }
  Kind& kind = jobs_.kinds().Named(shared.kind());
  std::string_view payloads = run.payloads;
  std::vector<Spec> range;
  const auto end_range_at = [&](size_t end) {
    if (range.empty()) return;
    const size_t start = end - range.size();
    SetProgress(Ranges::Place(*owner, kind, IdInRun(run.first, start), run.created_us,
                              std::exchange(range, {})),
                run, start);
  };
  for (uint32_t place = 0; place < run.count; ++place) {
    const JobId id = IdInRun(run.first, place);
    const std::string_view payload = PopBytes(payloads);
    if (owner->HasInMemory(id)) {
      end_range_at(place);
      continue;
    }
    Spec spec(shared, payload);
    if (run.status == v1::JOB_STATUS_QUEUED && Ranges::Suits(kind, spec)) {
      if (range.empty()) range.reserve(run.count - place);
      range.push_back(std::move(spec));
      continue;
    }
    end_range_at(place);
    SetProgress(jobs_.Place(*owner, kind, nullptr, {id, run.created_us, {}, std::move(spec)}), run,
                place);
  }
  end_range_at(run.count);
}

void Loader::SetProgress(LiveJob& job, const FoundRun& run, size_t place) {
  job.progress().set_status(run.status);
  job.progress().set_sort_key(run.first_sort_key + place);
  job.progress().set_attempts(run.attempts);
  jobs_.Restore(job, run.status);
}

void Loader::Install(internal::ActorRecord& record) {
  OwnedPartition* owner = jobs_.owned(HashActor(record.kind(), record.key()) % kPartitionCount);
  if (owner == nullptr) return;
  const auto [entry, is_new] =
      owner->actors.try_emplace(ActorName(&jobs_.kinds().Named(record.kind()), record.key()));
  LiveActor& actor = entry->second;
  if (is_new) {
    actor.partition = owner;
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
  jobs_.cache().Remove(actor);
  jobs_.cache().Add(actor);
}

}  // namespace gyre
