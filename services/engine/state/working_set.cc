// Changes to the working set. Its reading, its evicting and its kinds have files of their own.

#include "services/engine/state/working_set.h"

#include <utility>

#include "services/protocol/records.h"

namespace gyre {
namespace {

Stat* GaugeFor(KindStats& stats, v1::JobStatus status) {
  switch (status) {
    case v1::JOB_STATUS_SCHEDULED:
      return &stats.scheduled;
    case v1::JOB_STATUS_BLOCKED:
      return &stats.blocked;
    case v1::JOB_STATUS_QUEUED:
      return &stats.queued;
    case v1::JOB_STATUS_RUNNING:
      return &stats.running;
    case v1::JOB_STATUS_RETRYING:
      return &stats.retrying;
    case v1::JOB_STATUS_FAILED:
      return &stats.failed_kept;
    case v1::JOB_STATUS_CANCELLED:
      return &stats.cancelled_kept;
    default:
      return nullptr;
  }
}

bool IsTimed(v1::JobStatus status) {
  return status == v1::JOB_STATUS_SCHEDULED || status == v1::JOB_STATUS_RETRYING;
}

}  // namespace

WorkingSet::WorkingSet(Context& context, Observer observer)
    : context_(context), observer_(std::move(observer)), sweeper_(context.loop) {
  context_.store.OnFolded([this](uint64_t position, PackRange packs) {
    folded_ = position;
    packs_ = packs;
    PurgeFingerprints();
    Sweep();
    ForgetKinds();
  });
}

Shard& WorkingSet::Adopt(PartitionImage& image) {
  Shard& shard = *(shards_[image.partition] = std::make_unique<Shard>());
  shard.partition = image.partition;
  shard.fingerprints = std::move(image.fingerprints);
  active_.set(image.partition);
  for (const PartitionImage::Tally& tally : image.tallies) {
    Kind& kind = KindNamed(tally.kind);
    Count(shard.tallies[&kind], kind, tally.status, tally.jobs);
    if (tally.status == v1::JOB_STATUS_QUEUED) {
      kind.queued[tally.tier].floor = {};
      observer_.on_queued(kind);
    } else if (IsTimed(tally.status) || IsFinished(tally.status)) {
      (IsTimed(tally.status) ? timed_ : ended_).floor = {};
      observer_.on_timed();
    }
  }
  Install(image.loaded);
  return shard;
}

void WorkingSet::Pause(Shard& shard) {
  if (std::exchange(shard.paused, true)) return;
  active_.reset(shard.partition);
  for (auto& [id, job] : shard.jobs) {
    if (job->status != v1::JOB_STATUS_BLOCKED) LeaveLine(*job);
  }
}

void WorkingSet::Drop(Shard& shard) {
  Pause(shard);
  for (auto& [id, job] : shard.jobs) {
    job->run.reset();
    --job->kind->references;
    Unlist(*job);
  }
  for (auto& [name, actor] : shard.actors) {
    --name.first->references;
    Unlist(actor);
  }
  for (auto& [kind, tally] : shard.tallies) {
    for (size_t status = 0; status < tally.size(); ++status) {
      Count(tally, *kind, static_cast<v1::JobStatus>(status), -tally[status]);
    }
    for (auto& [tier, line] : kind->queued) ++line.left;
    observer_.on_queued(*kind);
  }
  shards_[shard.partition].reset();
}

LiveJob* WorkingSet::FindJob(JobId id) const {
  Shard* owner = shard(PartitionOf(id));
  return owner != nullptr ? owner->FindJob(id) : nullptr;
}

LiveJob& WorkingSet::Place(Shard& shard, Kind& kind, LiveActor* actor, Origin origin) {
  LiveJob& job = *(shard.jobs[origin.id] = std::make_unique<LiveJob>());
  job.origin = std::move(origin);
  job.shard = &shard;
  job.kind = &kind;
  ++kind.references;
  job.tally = &shard.tallies[&kind];
  job.actor = actor;
  if (actor != nullptr && actor->jobs_in_memory++ == 0) Unlist(*actor);
  return job;
}

LiveJob& WorkingSet::Insert(Shard& shard, Kind& kind, LiveActor* actor, Origin origin,
                            v1::JobStatus status, uint64_t rank) {
  LiveJob& job = Place(shard, kind, actor, std::move(origin));
  job.progress().set_status(status);
  job.progress().set_rank(rank);
  SetStatus(job, status);
  context_.committer.Open().Accept(job.id(), job.created_us(), job.spec(), job.callers(), status,
                                   rank);
  MarkChanged(job);
  job.starts_after = job.changed_at;
  EnterLine(job);
  return job;
}

void WorkingSet::Move(LiveJob& job, v1::JobStatus status, uint64_t rank) {
  LeaveLine(job);
  internal::Progress& progress = job.progress();
  progress.set_status(status);
  progress.set_rank(rank);
  if (status != v1::JOB_STATUS_RUNNING) progress.clear_start();
  context_.committer.Open().Change(job.id(), progress);
  MarkChanged(job);
  // A job that is retried by hand is finished until that is on disk.
  if (IsFinished(job.status)) job.starts_after = job.changed_at;
  SetStatus(job, status);
  EnterLine(job);
}

void WorkingSet::MarkRunning(LiveJob& job) {
  LeaveLine(job);
  if (job.cached_since_ns != 0) Unlist(job);
  SetStatus(job, v1::JOB_STATUS_RUNNING);
}

void WorkingSet::SetState(LiveActor& actor, std::string state) {
  actor.version = state.empty() ? 0 : actor.version + 1;
  context_.committer.Open().SetState(actor.name->first->name, actor.name->second, actor.version,
                                     state);
  actor.state_position = context_.committer.position();
  actor.state = std::make_shared<const std::string>(std::move(state));
}

void WorkingSet::Count(Tally& tally, Kind& kind, v1::JobStatus status, int64_t change) {
  Stat* gauge = GaugeFor(*kind.stats, status);
  if (gauge == nullptr || change == 0) return;
  // The failed and cancelled jobs of a kind that was forgotten are in no tally.
  if (IsFinished(status) && tally[status] + change < 0) return;
  gauge->Add(change);
  tally[status] += change;
  if (IsFinished(status)) return kind.stats.ListIfRoom();
  const bool had_none = std::exchange(kind.backlog, kind.backlog + change) == 0;
  if (had_none || kind.backlog == 0) kind.stats.Set(KindUse::kJobs, had_none);
}

void WorkingSet::SetStatus(LiveJob& job, v1::JobStatus status) {
  Count(*job.tally, *job.kind, job.status, -1);
  Count(*job.tally, *job.kind, status, 1);
  if (job.actor != nullptr) {
    if (IsInLine(job.status)) --job.actor->backlog;
    if (IsInLine(status)) ++job.actor->backlog;
  }
  job.status = status;
}

Line* WorkingSet::LineFor(LiveJob& job) {
  if (job.status == v1::JOB_STATUS_BLOCKED) return &job.actor->blocked;
  if (job.shard->paused) return nullptr;
  if (job.status == v1::JOB_STATUS_QUEUED) return &job.kind->queued[TierOf(job)];
  if (IsTimed(job.status)) return &timed_;
  const bool ended = job.status == v1::JOB_STATUS_FAILED || job.status == v1::JOB_STATUS_CANCELLED;
  return ended ? &ended_ : nullptr;
}

void WorkingSet::EnterLine(LiveJob& job) {
  job.line = LineFor(job);
  if (job.line == nullptr) return;
  job.line->jobs.emplace_hint(job.line->jobs.end(), RankOf(job), &job);
  if (job.status == v1::JOB_STATUS_QUEUED) {
    observer_.on_queued(*job.kind);
  } else if (job.status != v1::JOB_STATUS_BLOCKED) {
    observer_.on_timed();
  }
}

void WorkingSet::LeaveLine(LiveJob& job) {
  if (job.line == nullptr) return;
  job.line->jobs.erase(RankOf(job));
  ++std::exchange(job.line, nullptr)->left;
  if (job.status == v1::JOB_STATUS_QUEUED) observer_.on_queued(*job.kind);
}

void WorkingSet::MarkChanged(LiveJob& job) {
  Unlist(job);
  job.changed_at = context_.committer.position();
  job.listed_bytes = SizeOf(job);
  changed_bytes_ += job.listed_bytes;
  changed_.PushBack(job);
  if (!sweeper_.active()) FoldEarlyIfLarge();
}

}  // namespace gyre
