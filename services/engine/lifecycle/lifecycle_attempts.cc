// The ways in which an attempt ends: by its outcome, a wait, a timeout or a death.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/engine/lifecycle/job_notes.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/protocol/history_keys.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

constexpr int kMaxCauses = 20'000;

constexpr absl::Duration kMaxRetryAfter = absl::Hours(24 * 366 * 1000);

constexpr absl::Duration kMaxMismatchWait = absl::Minutes(1);
constexpr absl::Duration kKeepSignalKeys = absl::Hours(24);

// For an attempt that ends otherwise. The next mismatch then keeps the last error, and waits
// briefly.
void EndMismatches(LiveJob& job) {
  if (job.progress().has_workflow()) job.progress().mutable_workflow()->clear_mismatches();
}

}  // namespace

void Lifecycle::EndRun(LiveJob& job, const absl::Status& reason) {
  if (const std::unique_ptr<Run> run = std::move(job.run)) run->OnEnd(reason);
}

size_t Lifecycle::CountSuccesses(const LiveJob& range, std::span<const Outcome> outcomes) const {
  if (range.status != v1::JOB_STATUS_RUNNING) return 0;
  const size_t limit =
      std::min(context_.settings.limits.max_payload_bytes, Ranges::kMaxBytesPerJob);
  size_t count = 0;
  for (; count < std::min(range.count(), outcomes.size()); ++count) {
    const Outcome& outcome = outcomes[count];
    const LeaseKey lease(IdInRun(range.id(), count), range.progress().sort_key() + count);
    if (outcome.lease != lease || outcome.other != nullptr || outcome.result.size() > limit ||
        (outcome.state.has_value() && !outcome.state->empty()) ||
        subscribers_.IsAwaited(lease.first)) {
      break;
    }
  }
  return count;
}

void Lifecycle::SucceedRange(LiveJob& range, std::span<const Outcome> outcomes) {
  context_.committer.Boundary();
  LiveJob& front = Ranges::TakeFront(range, outcomes.size());
  front.run = nullptr;
  if (std::ranges::any_of(outcomes, [](const Outcome& each) { return !each.result.empty(); })) {
    front.range->results.reserve(outcomes.size());
    for (const Outcome& outcome : outcomes) front.range->results.push_back(outcome.result);
  }
  front.progress().set_attempts(front.progress().attempts() + 1);
  jobs_.Move(front, v1::JOB_STATUS_SUCCEEDED, context_.NowUs());
  CountWhenDurable(front.kind->stats->succeeded, front.count());
  CountWhenDurable(front.kind->stats->attempts_succeeded, front.count());
}

v1::AttemptError Lifecycle::DescribeRun(const LiveJob& job) {
  v1::AttemptError attempt;
  SetTime(*attempt.mutable_started(), job.run->StartedUs(context_.NowUs()));
  attempt.set_worker(job.run->worker);
  return attempt;
}

void Lifecycle::Conclude(LiveJob& job, Outcome outcome, const v1::Scope* scope) {
  context_.committer.Boundary();
  if (outcome.other != nullptr) return ConcludeOther(job, *outcome.other, scope);
  const size_t limit = context_.settings.limits.max_payload_bytes;
  const size_t state_bytes = outcome.state.has_value() ? outcome.state->size() : 0;
  if (outcome.result.size() > limit || state_bytes > (job.actor != nullptr ? limit : 0) ||
      !job.progress().workflow().cancelled_at().empty()) {
    v1::Outcome whole;
    whole.mutable_success()->set_result(std::move(outcome.result));
    whole.mutable_success()->set_state(std::move(outcome.state).value_or(""));
    return ConcludeOther(job, whole, scope);
  }
  EndRun(job, absl::OkStatus());
  EndMismatches(job);
  RecordSuccess(job, std::move(outcome.result), std::move(outcome.state));
  Finish(job, v1::JOB_STATUS_SUCCEEDED);
}

void Lifecycle::ConcludeOther(LiveJob& job, const v1::Outcome& outcome, const v1::Scope* scope) {
  v1::AttemptError attempt = DescribeRun(job);
  EndRun(job, absl::OkStatus());
  const v1::Failure& failure = outcome.failure();
  if (outcome.has_hand_back()) return Requeue(job);
  if (failure.mismatch()) return Mismatch(job, failure.error(), std::move(attempt));
  EndMismatches(job);
  if (failure.snooze() != v1::SNOOZE_SCOPE_UNSPECIFIED) return PutOff(job, failure, scope);
  const bool was_told = !job.progress().workflow().cancelled_at().empty();
  if (outcome.has_cancellation() || (was_told && outcome.has_success())) {
    job.progress().set_attempts(job.progress().attempts() + 1);
    return Finish(job, v1::JOB_STATUS_CANCELLED);
  }
  if (outcome.has_success())
    return CheckAndSucceed(job, outcome.success(), std::move(attempt), scope);
  v1::Failure silence;
  silence.set_error("the worker sent an outcome that says nothing");
  FailAttempt(job, outcome.has_failure() ? failure : silence, std::move(attempt));
  CountWhenDurable(job.kind->stats->attempts_failed);
}

void Lifecycle::CheckAndSucceed(LiveJob& job, v1::Success success, v1::AttemptError attempt,
                                const v1::Scope* scope) {
  const Limits& limits = context_.settings.limits;
  size_t bytes = 0;
  absl::Status fits;
  for (v1::JobSpec& follow_up : *success.mutable_follow_ups()) {
    Inherit(job.spec(), follow_up);
    if (fits.ok()) fits = Confine(scope, follow_up);
    bytes += follow_up.ByteSizeLong();
    // They fail the check below by now, and more copies would only take memory.
    if (bytes > limits.max_follow_up_bytes()) break;
  }
  fits = fits.ok() ? CheckSuccess(success, job.actor != nullptr, limits)
                   : absl::PermissionDeniedError(absl::StrCat("in a follow-up, ", fits.message()));
  if (!fits.ok()) {
    v1::Failure failure;
    failure.set_error(std::string(fits.message()));
    failure.set_permanent(true);
    FailAttempt(job, failure, std::move(attempt));
    return CountWhenDurable(job.kind->stats->attempts_failed);
  }
  std::optional<std::string> state;
  if (success.has_state()) state = std::move(*success.mutable_state());
  if (success.has_restart()) success.clear_result();
  RecordSuccess(job, std::move(*success.mutable_result()), std::move(state));
  for (v1::JobSpec& follow_up : *success.mutable_follow_ups()) {
    outbox_.Post(job.partition->number, std::move(follow_up));
  }
  success.has_restart() ? Restart(job, success.restart()) : Finish(job, v1::JOB_STATUS_SUCCEEDED);
  if (!success.events().empty()) subscribers_.OnEvents(job, success.events());
}

void Lifecycle::RecordSuccess(LiveJob& job, std::string result, std::optional<std::string> state) {
  internal::Progress& progress = job.progress();
  progress.set_attempts(progress.attempts() + 1);
  if (!result.empty()) progress.set_result(std::move(result));
  Acquit(progress);
  if (state.has_value() && job.actor != nullptr) jobs_.SetState(*job.actor, *std::move(state));
}

void Lifecycle::Restart(LiveJob& job, const std::string& payload) {
  // It would have nothing left to undo.
  if (job.progress().workflow().cancelling()) return Finish(job, v1::JOB_STATUS_CANCELLED);
  jobs_.histories().EraseEntries(job, 0);
  internal::Workflow& workflow = *job.progress().mutable_workflow();
  workflow.clear_entries();
  workflow.clear_bytes();
  workflow.clear_calls();
  workflow.clear_named();
  workflow.clear_open();
  workflow.set_restarted(true);
  workflow.set_generation(workflow.generation() + 1);
  const uint64_t now_us = context_.NowUs();
  if (now_us > workflow.key_epoch_began_us() + Micros(kKeepSignalKeys)) {
    jobs_.histories().Erase(job, SignalIdempotencyKey(0, ""),
                            SignalIdempotencyKey(workflow.key_epoch(), ""));
    workflow.set_key_epoch(workflow.key_epoch() + 1);
    workflow.set_key_epoch_began_us(now_us);
  }
  job.progress().clear_attempts();
  job.progress().clear_reported();
  ForgetErrors(jobs_, job);
  jobs_.SetPayload(job, payload);
  jobs_.Move(job, v1::JOB_STATUS_QUEUED, context_.NextTick());
  job.starts_after = job.changed_at;
  CountWhenDurable(job.kind->stats->attempts_succeeded);
}

void Lifecycle::Mismatch(LiveJob& job, const std::string& error, v1::AttemptError attempt) {
  internal::Progress& progress = job.progress();
  Acquit(progress);
  internal::Workflow& workflow = *progress.mutable_workflow();
  // One error stands for them all, so that they do not push out the others.
  if (workflow.mismatches() > 0 && !progress.errors().empty())
    progress.mutable_errors()->RemoveLast();
  AddError(job, error.empty() ? "the code does not match the job's history" : error,
           std::move(attempt));
  const absl::Duration wait =
      std::min(absl::Seconds(1 << std::min(workflow.mismatches(), 6U)), kMaxMismatchWait) *
      std::uniform_real_distribution(0.8, 1.0)(random_);
  workflow.set_mismatches(workflow.mismatches() + 1);
  jobs_.Move(job, kMismatched, context_.NowUs() + Micros(wait));
}

void Lifecycle::PutOff(LiveJob& job, const v1::Failure& snooze, const v1::Scope* scope) {
  const uint64_t now_us = context_.NowUs();
  const uint64_t until_us =
      now_us + Micros(std::min(ToDuration(snooze.retry_after()), kMaxRetryAfter));
  Acquit(job.progress());
  job.progress().set_snoozed(true);
  jobs_.Move(job, v1::JOB_STATUS_RETRYING, until_us);
  CountWhenDurable(job.kind->stats->attempts_snoozed);
  const bool of_group = snooze.snooze() == v1::SNOOZE_SCOPE_GROUP;
  if (until_us == now_us || (!of_group && snooze.snooze() != v1::SNOOZE_SCOPE_KIND)) return;

  internal::Notice notice;
  notice.set_to(MakeJobId(0, kCoordinatorPartition));
  v1::Hold& hold = *notice.mutable_snooze();
  // A worker holds up no job that its token does not reach.
  if (of_group || !Covers(scope, job.kind->name, {})) {
    hold.mutable_selection()->mutable_group()->assign(job.spec().group());
  }
  // The jobs that have no group are of no one tenant, so those of other kinds go on.
  if (!of_group || job.spec().group().empty() || !Covers(scope, "", job.spec().group())) {
    hold.mutable_selection()->set_kind(job.kind->name);
  }
  SetTime(*hold.mutable_since(), now_us);
  SetTime(*hold.mutable_until(), until_us);
  jobs_.rules().AddSnooze(hold);
  outbox_.Post(job.partition->number, std::move(notice));
}

void Lifecycle::Suspend(LiveJob& job, internal::Wakeup wakeup, uint64_t due_us) {
  context_.committer.Boundary();
  EndRun(job, absl::OkStatus());
  Acquit(job.progress());
  internal::Workflow& workflow = *job.progress().mutable_workflow();
  EndMismatches(job);
  if (due_us == 0) return jobs_.Move(job, v1::JOB_STATUS_QUEUED, context_.NextTick());
  wakeup.set_since_us(context_.NowUs());
  *workflow.mutable_wakeup() = std::move(wakeup);
  jobs_.Move(job, kWaiting, due_us);
}

void Lifecycle::Interrupt(LiveJob& job, const absl::Status& reason) {
  EndRun(job, reason);
  Requeue(job);
}

void Lifecycle::ConcludeWhenFinishable(JobId id, uint64_t run, Outcome outcome) {
  WhenFinishable(
      id, [this, run, outcome = std::move(outcome)](const absl::StatusOr<LiveJob*>& job) mutable {
        if (job.ok() && (*job)->IsRun(run)) Conclude(**job, std::move(outcome));
      });
}

void Lifecycle::TimeOut(const LiveJob& job) {
  WhenFinishable(job.id(), [this, number = job.run->number()](absl::StatusOr<LiveJob*> found) {
    if (!found.ok() || !(*found)->IsRun(number)) return;
    LiveJob& late = **found;
    v1::Failure failure;
    failure.set_error("the attempt timed out after " + absl::FormatDuration(late.timeout()));
    Reached<"an attempt times out">();
    v1::AttemptError attempt = DescribeRun(late);
    EndRun(late, absl::AbortedError(failure.error()));
    EndMismatches(late);
    FailAttempt(late, failure, std::move(attempt));
    CountWhenDurable(late.kind->stats->attempts_timed_out);
  });
}

void Lifecycle::FailAttempt(LiveJob& job, const v1::Failure& failure, v1::AttemptError attempt) {
  internal::Progress& progress = job.progress();
  progress.set_attempts(progress.attempts() + 1);
  Acquit(progress);
  if (!failure.traceback().empty()) attempt.set_traceback(failure.traceback());
  AddError(job, failure.error().empty() ? "the handler gave no reason" : failure.error(),
           std::move(attempt));
  const uint32_t own_limit = job.spec().max_attempts();
  const uint32_t limit = own_limit != 0 ? own_limit : job.kind->policy.max_attempts;
  if (failure.permanent() ||
      (limit != kUnlimitedAttempts && progress.attempts() >= limit && !failure.step_has_tries())) {
    if (progress.has_workflow()) {
      const auto causes = failure.causes().begin();
      progress.mutable_workflow()->mutable_causes()->Assign(
          causes, causes + std::min(failure.causes_size(), kMaxCauses));
      progress.mutable_workflow()->set_undid_work(failure.undid_work());
    }
    return Finish(job, v1::JOB_STATUS_FAILED);
  }
  const uint64_t wait_us = failure.has_retry_after()
                               ? Micros(std::min(ToDuration(failure.retry_after()), kMaxRetryAfter))
                               : BackoffUs(job);
  jobs_.Move(job, v1::JOB_STATUS_RETRYING, context_.NowUs() + wait_us);
}

uint64_t Lifecycle::BackoffUs(const LiveJob& job) {
  const Policy& policy = job.kind->policy;
  const int doublings = static_cast<int>(std::min(job.progress().attempts() - 1, 60U));
  const absl::Duration wait = policy.backoff * std::ldexp(1.0, doublings);
  // Jitter is taken off the cap, and added below it, so that both settings are kept to.
  const absl::Duration latest = std::min({wait * 1.25, policy.max_backoff, kMaxRetryAfter});
  return Micros(latest * std::uniform_real_distribution(0.8, 1.0)(random_));
}

void Lifecycle::Lose(LiveJob& job, Evidence evidence) {
  evidence.reason = ErrorText(evidence.reason);
  absl::Duration pause = Judge(evidence, context_.settings.isolation, job.progress());
  const internal::Blame& blame = job.progress().blame();
  EndRun(job, absl::AbortedError(evidence.reason));
  if (job.status != v1::JOB_STATUS_QUEUED && job.status != v1::JOB_STATUS_RUNNING) {
    Reached<"a death undoes a change of status">();
    // It had left this status, but the death undid that.
    jobs_.Move(job, job.status, job.progress().sort_key());
  } else if (IsConvicted(job.progress(), job.kind->policy.max_crashes)) {
    Reached<"a job is convicted">();
    // It fails when it falls due, by when it can finish.
    jobs_.Move(job, v1::JOB_STATUS_RETRYING, context_.NowUs());
  } else if (pause > absl::ZeroDuration()) {
    // The jitter parts jobs that have died together.
    pause *= std::uniform_real_distribution(1.0, 1.25)(random_);
    jobs_.Move(job, v1::JOB_STATUS_RETRYING, context_.NowUs() + Micros(pause));
  } else if (blame.width() != 0) {
    Reached<"a suspect is queued again">();
    // Behind the suspects that did not share this death.
    jobs_.Move(job, v1::JOB_STATUS_QUEUED, context_.NextTick());
  } else {
    Requeue(job);
  }
  CountWhenDurable(job.kind->stats->attempts_lost);
}

}  // namespace gyre
