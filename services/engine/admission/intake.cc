#include "services/engine/admission/intake.h"

#include <ranges>
#include <utility>

#include "services/common/prefetch.h"
#include "services/common/rare_path.h"

namespace gyre {
namespace {

constexpr size_t kJobsPerTurn = 1024;
// A light submission that needs a read waits behind those of this many bulk jobs at most.
constexpr size_t kMaxLoadingBulkJobs = 4096;

// All submissions stop before jobs do, so that they cannot keep those from running.
constexpr size_t kLightChangedBytes = (Cache::kBulkChangedBytes + Cache::kMaxChangedBytes) / 2;

// Reads the job that has a fingerprint. If it has expired, the fingerprint is forgotten instead.
void WithOwner(Context& context, WorkingSet& jobs, uint64_t fingerprint, JobId id,
               absl::AnyInvocable<void(LiveJob&)> then) {
  jobs.loader().WithJob(id, [&context, &jobs, fingerprint, id, then = std::move(then)](
                                const absl::StatusOr<LiveJob*>& found) mutable {
    if (found.ok()) {
      then(**found);
    } else if (absl::IsNotFound(found.status())) {
      Reached<"an idempotency key's job has expired">();
      jobs.owned(PartitionOf(id))->Disown(fingerprint, id);
    } else if (found.status() != Context::NotOwned()) {
      context.store.Fail(found.status());
    }
  });
}

}  // namespace

void Intake::Submit(const Request& request, Asker asker) {
  auto pending = std::make_shared<Pending>(Pending{request, std::move(asker)});
  const bool bulk = pending->submission().bulk;
  pending->asker.form = pending->submission().form;
  pending->asker.defer_large = pending->submission().defer_large;
  (bulk ? bulk_ : light_).push_back(std::move(pending));
  bulk ? bulk_taker_.Later() : light_taker_.Soon();
}

void Intake::DropDisconnected() {
  for (Queue* queue : {&light_, &bulk_}) {
    std::erase_if(*queue, [this](const auto& pending) {
      if (pending->asker.replier->connected()) return false;
      Unpin(*pending);
      return true;
    });
  }
}

void Intake::TakeLight() {
  Backpressure& changed = jobs_.cache().changed();
  for (size_t count = 0; !light_.empty() && changed.HasRoom(kLightChangedBytes, light_taker_);) {
    if (count >= kJobsPerTurn) return light_taker_.Soon();
    count += TakeFirst(light_);
  }
}

void Intake::TakeBulk() {
  for (size_t count = 0; !bulk_.empty() && loading_bulk_jobs_ < kMaxLoadingBulkJobs &&
                         jobs_.cache().HasRoomForBulk(bulk_taker_);) {
    if (count >= kJobsPerTurn) return bulk_taker_.Later();
    count += TakeFirst(bulk_);
  }
}

size_t Intake::TakeFirst(Queue& queue) {
  const std::shared_ptr<Pending> pending = std::move(queue.front());
  queue.pop_front();
  // If it is still not ready they are pinned again, before anything can leave memory.
  Unpin(*pending);
  // Its router has sent it again, and may have heard by now that it was refused.
  if (!pending->asker.replier->connected()) return 0;
  const Submission& submission = pending->submission();
  if (!FindPartitions(*pending)) {
    context_.Refuse(pending->asker, Context::NotOwned());
  } else if (Prepare(pending)) {
    Unpin(*pending);
    admission_.Take(submission, candidates_, pending->asker);
  } else {
    if (loading_.empty()) context_.engine.mailbox().Post([this] { AwaitLookups(); });
    loading_.push_back(pending);
    if (submission.bulk) loading_bulk_jobs_ += submission.jobs.size();
  }
  return submission.jobs.size();
}

void Intake::AwaitLookups() {
  context_.store.AfterLookups([this, loading = std::exchange(loading_, {})] {
    for (const std::shared_ptr<Pending>& pending : std::views::reverse(loading)) {
      const Submission& submission = pending->submission();
      if (submission.bulk) loading_bulk_jobs_ -= submission.jobs.size();
      (submission.bulk ? bulk_ : light_).push_front(pending);
    }
    light_taker_.Soon();
    bulk_taker_.Later();
  });
}

bool Intake::FindPartitions(const Pending& pending) {
  candidates_.clear();
  for (const SubmittedJob& job : pending.submission().jobs) {
    OwnedPartition* owned = jobs_.owned(job.partition.value_or(pending.request.partition));
    if (owned == nullptr) return false;
    candidates_.push_back({owned});
  }
  return true;
}

// A pass of its own, so that the cache misses of all its jobs overlap.
void Intake::FindFingerprints(const Submission& submission) {
  for (size_t index = 0; index < candidates_.size(); ++index) {
    const Spec& spec = submission.jobs[index].spec;
    if (spec.idempotency_key().empty() && !spec.has_debounce()) continue;
    Candidate& candidate = candidates_[index];
    candidate.fingerprint = spec.has_debounce() ? DebounceFingerprint(spec) : Fingerprint(spec);
    PrefetchKey(candidate.owned->fingerprints, candidate.fingerprint);
  }
}

bool Intake::Prepare(const std::shared_ptr<Pending>& pending) {
  const Submission& submission = pending->submission();
  FindFingerprints(submission);
  bool ready = true;
  Kind* kind = nullptr;
  for (size_t index = 0; index < candidates_.size(); ++index) {
    const Spec& spec = submission.jobs[index].spec;
    Candidate& candidate = candidates_[index];
    OwnedPartition& owned = *candidate.owned;
    if (kind == nullptr || kind->name != spec.kind()) {
      const bool wanted = submission.token.from_outbox || context_.kinds.HasRoomFor(spec.kind());
      kind = wanted ? &jobs_.kinds().Named(spec.kind()) : nullptr;
    }
    candidate.kind = kind;
    if (kind != nullptr && !spec.key().empty()) {
      candidate.actor = jobs_.loader().Actor(owned, *kind, spec.key());
      ready &= candidate.actor != nullptr;
    }
    if (spec.has_debounce()) ready &= PrepareMerge(pending, candidate);
    if (spec.idempotency_key().empty()) continue;
    // The job that has the fingerprint may have expired since.
    const auto owner = owned.fingerprints.find(candidate.fingerprint);
    if (owner == owned.fingerprints.end() || owned.FindJob(owner->second.job) != nullptr) continue;
    candidate.comparison = &pending->comparisons[index];
    if (candidate.comparison->first == owner->second.job) continue;
    Compare(pending, index, owner->second.job);
    ready = false;
  }
  return ready;
}

bool Intake::PrepareMerge(const std::shared_ptr<Pending>& pending, const Candidate& candidate) {
  const auto owner = candidate.owned->fingerprints.find(candidate.fingerprint);
  if (owner == candidate.owned->fingerprints.end()) return true;
  const JobId id = owner->second.job;
  WithOwner(context_, jobs_, candidate.fingerprint, id, [this, pending](LiveJob& job) {
    if (job.cached_since_ns != 0) jobs_.cache().Remove(job);
    pending->pinned.push_back(job.id());
  });
  LiveJob* first = candidate.owned->FindJob(id);
  return first != nullptr && admission_.CanMergeInto(*first);
}

void Intake::Unpin(Pending& pending) {
  for (const JobId id : std::exchange(pending.pinned, {})) {
    LiveJob* job = jobs_.FindJob(id);
    if (job != nullptr && !job->linked() && job->status != v1::JOB_STATUS_RUNNING) {
      jobs_.cache().Add(*job);
    }
  }
}

void Intake::Compare(const std::shared_ptr<Pending>& pending, size_t index, JobId first) {
  const SubmittedJob& again = pending->submission().jobs[index];
  WithOwner(context_, jobs_, Fingerprint(again.spec), first,
            [pending, index, &again](const LiveJob& job) {
              pending->comparisons[index] = {job.id(), CheckSame(job, again, pending->asker)};
            });
}

}  // namespace gyre
