#include "services/engine/lifecycle/lifecycle.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/prefetch.h"
#include "services/common/rare_path.h"
#include "services/engine/lifecycle/job_notes.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

v1::JobStatus StatusAtBackOf(const LiveActor* actor) {
  return actor != nullptr && actor->backlog > 0 ? v1::JOB_STATUS_BLOCKED : v1::JOB_STATUS_QUEUED;
}

uint64_t WindowUs(const Spec& spec) {
  return std::max<uint64_t>(MicrosOf(spec.debounce().window()), 1);
}

void ResetAttempts(internal::Progress& progress) {
  progress.clear_attempts();
  progress.clear_reported();
  Acquit(progress);
}

absl::Status WrongStatus(const LiveJob& job, const char* rule) {
  const char* status = job.status == v1::JOB_STATUS_SUCCEEDED ? " has succeeded"
                       : job.status == v1::JOB_STATUS_FAILED  ? " has failed"
                                                              : " has not finished";
  return absl::FailedPreconditionError(absl::StrCat("job ", FormatJobId(job.id()), status, rule));
}

}  // namespace

LiveJob& Lifecycle::Accept(OwnedPartition& owned, Kind& kind, LiveActor* actor, Origin origin,
                           const std::string& failure, const internal::EntryAddress* parent) {
  context_.committer.Boundary();
  const uint64_t now_us = context_.NowUs();
  const uint64_t tick = context_.committer.NextTick(now_us);
  uint64_t due_us = 0;
  if (origin.spec.has_start()) {
    v1::JobSpec spec = origin.spec.Decoded();
    due_us = spec.has_at() ? MicrosOf(spec.at()) : now_us + MicrosOf(spec.delay());
    // Only whether it was delayed is kept, for its assignments to say.
    spec.has_at() || due_us > now_us ? spec.mutable_at()->Clear() : spec.clear_start();
    origin.spec = Spec(spec);
  }
  if (origin.spec.has_debounce()) due_us = now_us + WindowUs(origin.spec);
  const bool later = due_us > now_us;
  origin.id = MakeJobId(tick, owned.number);
  origin.created_us = static_cast<int64_t>(now_us);
  if (!failure.empty()) {
    // Never unfinished, so it neither holds its key nor brings its kind into use.
    LiveJob& job =
        jobs_.Insert(owned, kind, actor, std::move(origin), v1::JOB_STATUS_FAILED, now_us);
    CountWhenDurable(kind.stats->submitted);
    if (parent != nullptr) *job.progress().mutable_parent() = *parent;
    AddError(job, failure);
    Finish(job, v1::JOB_STATUS_FAILED);
    return job;
  }
  LiveJob& job =
      jobs_.Insert(owned, kind, actor, std::move(origin),
                   later ? v1::JOB_STATUS_SCHEDULED : StatusAtBackOf(actor), later ? due_us : tick);
  CountWhenDurable(kind.stats->submitted);
  if (parent != nullptr) {
    *job.progress().mutable_parent() = *parent;
    jobs_.Rewrite(job);
    outbox_.Post(owned.number, *parent, AcceptanceOf(job));
  }
  return job;
}

LiveJob& Lifecycle::AcceptRange(OwnedPartition& owned, Kind& kind, std::vector<Spec> specs) {
  context_.committer.Boundary();
  const uint64_t now_us = context_.NowUs();
  const JobId first = MakeJobId(context_.committer.NextTicks(now_us, specs.size()), owned.number);
  LiveJob& range =
      jobs_.InsertRange(owned, kind, first, static_cast<int64_t>(now_us), std::move(specs));
  CountWhenDurable(kind.stats->submitted, range.count());
  return range;
}

bool Lifecycle::CanFinish(LiveJob& job) {
  if (job.actor == nullptr || !HoldsKey(job.status) || job.actor->backlog <= 1) return true;
  return jobs_.loader().FirstBlocked(*job.actor) != nullptr || job.actor->blocked.empty();
}

void Lifecycle::PrefetchFinish(const LiveJob& job) const {
  subscribers_.Prefetch(job.id());
  if (job.actor != nullptr) Prefetch(job.actor->blocked.FirstInMemory());
}

void Lifecycle::WhenFinishable(JobId id, Loader::JobCallback then) {
  jobs_.loader().WithJob(
      id, [this, id, then = std::move(then)](absl::StatusOr<LiveJob*> job) mutable {
        if (!job.ok() || CanFinish(**job)) return then(std::move(job));
        context_.store.AfterLookups(
            [this, id, then = std::move(then)]() mutable { WhenFinishable(id, std::move(then)); });
      });
}

void Lifecycle::MarkStarted(LiveJob& job) {
  if (!AwaitsFirstStart(job)) return;
  job.progress().set_started(true);
  if (job.spec().has_debounce()) job.partition->Disown(DebounceFingerprint(job.spec()), job.id());
}

void Lifecycle::FailOverdue(LiveJob& job) {
  context_.committer.Boundary();
  AddError(job, "it expired: it had not started within " +
                    absl::FormatDuration(ToDuration(job.spec().expire_after())));
  Finish(job, v1::JOB_STATUS_FAILED);
}

void Lifecycle::Merge(LiveJob& job, const Spec& later) {
  context_.committer.Boundary();
  const uint64_t now_us = context_.NowUs();
  uint64_t due_us = now_us + WindowUs(later);
  if (const v1::Debounce first = job.spec().debounce(); first.has_max_wait()) {
    due_us = std::min(due_us, job.created_us() + MicrosOf(first.max_wait()));
  }
  // An earlier job of the same batch may have just given it its key. If the job behind it is not in
  // memory yet, it keeps that while it waits.
  const bool keeps_key = !CanFinish(job);
  const bool frees_key =
      due_us > now_us && job.actor != nullptr && HoldsKey(job.status) && !keeps_key;
  if (frees_key) Reached<"a debounced job gives up its key">();
  jobs_.SetPayload(job, std::string(later.payload()));
  due_us > now_us
      ? jobs_.Move(job, keeps_key ? v1::JOB_STATUS_RETRYING : v1::JOB_STATUS_SCHEDULED, due_us)
      : jobs_.Move(job, job.status, job.progress().sort_key());
  job.starts_after = job.changed_at;
  if (frees_key) PassKeyOn(*job.actor, now_us);
}

void Lifecycle::AskToEnd(LiveJob& job) {
  job.progress().mutable_workflow()->set_cancelling(true);
  IsTimed(job.status) && HoldsKey(job.status) ? FallDue(job) : jobs_.Rewrite(job);
}

void Lifecycle::Rewind(LiveJob& job) {
  EndRun(job, absl::AbortedError("the job was rewound"));
  internal::Workflow& workflow = *job.progress().mutable_workflow();
  workflow.set_generation(workflow.generation() + 1);
  ResetAttempts(job.progress());
  if (IsFinished(job.status)) {
    Join(job);
  } else {
    // It keeps its place among its actor's jobs, but may now belong in another ready queue.
    HoldsKey(job.status) ? jobs_.Move(job, v1::JOB_STATUS_QUEUED, context_.NextTick())
                         : jobs_.Rewrite(job);
  }
  job.starts_after = job.changed_at;
}

void Lifecycle::Requeue(LiveJob& job) { jobs_.Move(job, v1::JOB_STATUS_QUEUED, TickOf(job.id())); }

void Lifecycle::FallDue(LiveJob& job) {
  if (IsConvicted(job.progress(), job.kind->policy.max_crashes)) {
    const internal::Blame& blame = job.progress().blame();
    job.progress().set_attempts(job.progress().attempts() + 1);
    AddError(job,
             absl::StrCat("it was to blame ", blame.strikes(),
                          " times for the end of what ran it; the last time, ", blame.reason()));
    Finish(job, v1::JOB_STATUS_FAILED);
  } else if (job.status == v1::JOB_STATUS_SCHEDULED) {
    Join(job);
  } else {
    jobs_.Move(job, v1::JOB_STATUS_QUEUED, context_.NextTick());
  }
}

absl::Status Lifecycle::Cancel(LiveJob& job) {
  if (job.status == v1::JOB_STATUS_CANCELLED) return absl::OkStatus();
  if (IsFinished(job.status)) return WrongStatus(job, ", so it cannot be cancelled");
  const bool was_running = job.run != nullptr;
  EndRun(job, absl::AbortedError("the job was cancelled"));
  if (was_running) job.progress().set_attempts(job.progress().attempts() + 1);
  Finish(job, v1::JOB_STATUS_CANCELLED);
  return absl::OkStatus();
}

absl::Status Lifecycle::Retry(LiveJob& job) {
  const bool retrying = PublicStatus(job.status) == v1::JOB_STATUS_RETRYING;
  if (!retrying && job.status != v1::JOB_STATUS_FAILED && job.status != v1::JOB_STATUS_CANCELLED) {
    return WrongStatus(job, "; only a failed, cancelled or retrying job can be retried");
  }
  if (absl::Status status = CheckKind(*job.kind); !status.ok()) return status;
  ResetAttempts(job.progress());
  retrying ? FallDue(job) : Join(job);
  return absl::OkStatus();
}

absl::Status Lifecycle::CheckKind(const Kind& kind) const {
  if (IsReservedKind(kind.name)) return CheckNewKind(kind.name);
  if (kind.stats.in_use() || context_.kinds.HasRoomFor(kind.name)) return absl::OkStatus();
  return KindRegistry::NoRoomFor(kind.name);
}

void Lifecycle::Expire(LiveJob& job) {
  const Spec& spec = job.spec();
  if (!spec.idempotency_key().empty()) job.partition->Disown(Fingerprint(spec), job.id());
  job.progress().clear_errors();
  if (job.progress().has_workflow()) jobs_.histories().Forget(job);
  job.progress().clear_workflow();
  job.status == v1::JOB_STATUS_SUCCEEDED ? jobs_.EraseSucceeded(job)
                                         : jobs_.Move(job, v1::JOB_STATUS_UNSPECIFIED, 0);
}

void Lifecycle::Erase(LiveJob& job) {
  context_.committer.Boundary();
  if (job.run != nullptr) Reached<"a running job is purged">();
  if (!IsFinished(job.status)) Cancel(job).IgnoreError();
  Expire(job);
}

void Lifecycle::EraseState(LiveActor& actor) {
  jobs_.SetState(actor, "");
  subscribers_.OnErased(actor);
}

void Lifecycle::Join(LiveJob& job) {
  if (job.progress().has_workflow()) {
    job.progress().mutable_workflow()->clear_causes();
    job.progress().mutable_workflow()->clear_undid_work();
  }
  jobs_.Move(job, StatusAtBackOf(job.actor), context_.NextTick());
}

void Lifecycle::Finish(LiveJob& job, v1::JobStatus status) {
  const bool frees_key = job.actor != nullptr && HoldsKey(job.status);
  const uint64_t now_us = context_.NowUs();
  if (status == v1::JOB_STATUS_SUCCEEDED && job.progress().has_workflow()) {
    jobs_.histories().Archive(job);
  }
  MarkStarted(job);
  jobs_.Move(job, status, now_us);
  if (job.progress().has_parent()) {
    outbox_.Post(job.partition->number, job.progress().parent(), EndingOf(job));
  }
  if (frees_key) PassKeyOn(*job.actor, now_us);
  KindStats& stats = *job.kind->stats;
  if (status == v1::JOB_STATUS_SUCCEEDED) {
    CountWhenDurable(stats.succeeded);
    CountWhenDurable(stats.attempts_succeeded);
  } else {
    CountWhenDurable(status == v1::JOB_STATUS_FAILED ? stats.failed : stats.cancelled);
  }
  subscribers_.OnFinished(job);
}

void Lifecycle::PassKeyOn(LiveActor& actor, uint64_t now_us) {
  if (LiveJob* next = actor.backlog > 0 ? jobs_.loader().FirstBlocked(actor) : nullptr) {
    jobs_.Move(*next, v1::JOB_STATUS_QUEUED, context_.committer.NextTick(now_us));
  }
}

void Lifecycle::AddError(LiveJob& job, const std::string& error, v1::AttemptError attempt) {
  attempt.set_attempt(job.progress().attempts());
  SetTime(*attempt.mutable_time(), context_.NowUs());
  attempt.set_error(ErrorText(error));
  RecordError(jobs_, job, std::move(attempt));
}

}  // namespace gyre
