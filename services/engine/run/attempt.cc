#include "services/engine/run/attempt.h"

#include <exception>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "kernel/future.h"
#include "kernel/pool.h"
#include "kernel/sleep.h"
#include "services/replay/failures.h"
#include "services/replay/workflow.h"

namespace gyre {
namespace {

constexpr absl::Duration kPollPredecessorEvery = absl::Milliseconds(5);
// With more of its kind's attempts waiting, one that must wait is suspended at once.
constexpr size_t kMaxLingering = 1000;

// Hands the replies to one request to the coroutine that has made it.
class OwnReplier final : public Replier {
 public:
  void Send(std::vector<Reply> replies) override {
    for (Reply& reply : replies) {
      if (!reply.head.more()) last = std::move(reply.head);
      changed(absl::OkStatus());
    }
  }
  bool connected() const override { return true; }

  std::optional<internal::Reply> last;
  Resolver<absl::Status> changed;
};

Result ResultOf(v1::Report& report) {
  absl::Status refusal = StatusOf(report);
  if (absl::IsResourceExhausted(refusal) || absl::IsAborted(refusal)) return refusal;
  if (!refusal.ok()) return Permanent(report.message());
  v1::Job& job = *report.mutable_job();
  if (job.status() == v1::JOB_STATUS_SUCCEEDED) return std::move(*job.mutable_result());
  const bool failed = job.status() == v1::JOB_STATUS_FAILED;
  return Permanent(absl::StrCat("the call to ", job.kind(), ", job ", job.id(),
                                failed ? ", failed: " + job.error() : ", was cancelled"));
}

bool IsLimit(absl::Duration span) {
  return span != absl::ZeroDuration() && span != absl::InfiniteDuration();
}

// One that is given in part is passed on too, so that it is refused with the reason.
void SetDebounce(const NewJob::Debounce& debounce, v1::JobSpec& spec) {
  if (!debounce.key.empty()) spec.mutable_debounce()->set_key(std::string(debounce.key));
  if (debounce.window != absl::ZeroDuration()) {
    SetDuration(*spec.mutable_debounce()->mutable_window(), debounce.window);
  }
  if (IsLimit(debounce.max_wait)) {
    SetDuration(*spec.mutable_debounce()->mutable_max_wait(), debounce.max_wait);
  }
}

}  // namespace

class Attempt::Lease final : public PoolLease {
 public:
  explicit Lease(std::shared_ptr<Attempt> attempt)
      : inbox_(attempt->context_.loop.inbox()), attempt_(std::move(attempt)) {}

  ~Lease() override {
    if (slot_ != nullptr) {
      slot_->Clear();
      --attempt_->working_;
    }
    // This may be the last reference, and a coroutine is destroyed on its loop.
    inbox_->Post([attempt = std::move(attempt_)] {
      // Or a lease in a task that will never start would keep the attempt for ever.
      if (attempt->abandoned_) attempt->DestroyHandlerUnlessWorking();
    });
  }

  bool Begin() override {
    // In this order, and the other way round in Abandon, so that one of them sees the other.
    ++attempt_->working_;
    slot_ = &attempt_->context_.stats.pool_jobs[Pool::CurrentThreadIndex()];
    slot_->Set(attempt_->job_.id, attempt_->kind(), attempt_->key());
    return !attempt_->abandoned_;
  }

 private:
  const std::shared_ptr<Inbox> inbox_;
  std::shared_ptr<Attempt> attempt_;
  JobSlot* slot_ = nullptr;
};

// Exists while one call is awaited.
class Attempt::Calling {
 public:
  explicit Calling(Attempt& attempt) : attempt_(attempt) {
    if (attempt_.calls_awaited_++ == 0) Tell(true);
  }
  Calling(const Calling&) = delete;
  Calling& operator=(const Calling&) = delete;
  ~Calling() {
    if (--attempt_.calls_awaited_ == 0) Tell(false);
  }

 private:
  void Tell(bool calling) const {
    if (attempt_.observer_ != nullptr) attempt_.observer_->OnCalling(calling);
  }

  Attempt& attempt_;
};

Attempt::Attempt(Context& context, Workflows& workflows, NotePacer& pacer, const LiveJob& job,
                 uint64_t run, Observer& observer)
    : context_(context),
      workflows_(workflows),
      pacer_(pacer),
      job_(job.origin),
      run_(run),
      kind_(*job.kind),
      history_(job.progress().has_workflow() ? std::optional(StateOf(job.progress().workflow()))
                                             : std::nullopt),
      state_(job.actor != nullptr ? job.actor->state : nullptr),
      number_(job.progress().attempts() + 1),
      recorded_(job.progress().has_start()),
      observer_(&observer) {}

void Attempt::Start(const Handler& handler, std::weak_ptr<Attempt> predecessor) {
  task_ = Run(handler, std::move(predecessor));
  task_.Start(
      context_.loop, [this] { End(); }, this);
}

void Attempt::Abandon() {
  if (calls_awaited_ > 0) observer_->OnCalling(false);
  observer_ = nullptr;
  abandoned_ = true;
  DestroyHandlerUnlessWorking();
  // While one branch works on the pool, no other may begin a step.
  if (task_.valid() && replay_ != nullptr) workflow().End(v1::Outcome());
}

void Attempt::DestroyHandlerUnlessWorking() {
  // This takes its queued work off the pool.
  if (!working()) task_ = {};
}

Task<Result> Attempt::Run(const Handler& handler, std::weak_ptr<Attempt> predecessor) {
  while (!predecessor.expired()) co_await Sleep(kPollPredecessorEvery);
  absl::Status failure;
  ErrorSite site;
  try {
    Result result = co_await handler.handle(*this);
    if (result.ok()) co_return result;
    failure = result.status();
    site = SiteOfError(std::string(failure.message()));
  } catch (const std::exception& error) {
    failure = absl::InternalError(absl::StrCat("the handler threw an exception: ", error.what()));
    site = SiteOfThrow(dynamic_cast<const void*>(&error));
  } catch (...) {
    failure = absl::InternalError("the handler threw an exception");
  }
  if (!site.empty() && context_.describe_site != nullptr) {
    Task<std::string> describing = context_.describe_site(std::move(site));
    traceback_ = co_await std::move(describing);
  }
  co_return failure;
}

void Attempt::End() {
  if (abandoned_) return;
  Result result = task_.TakeResult();
  if (replay_ != nullptr) {
    std::optional<v1::Outcome> other = workflow().Finish(result.status());
    if (other.has_value()) return Report(*std::move(other));
  }
  if (!result.ok()) return Report(replay::FailureOf(result.status()));
  if (effects_ == nullptr) {
    return observer_->OnOutcome({.result = *std::move(result), .state = std::move(new_state_)});
  }
  v1::Outcome outcome;
  outcome.mutable_success()->set_result(*std::move(result));
  Report(std::move(outcome));
}

void Attempt::EndFromInside(v1::Outcome outcome) {
  if (abandoned_.exchange(true)) return;
  // The observer may keep the attempt for a while yet.
  DestroyHandlerUnlessWorking();
  Report(std::move(outcome));
}

void Attempt::Report(v1::Outcome outcome) {
  if (outcome.has_failure()) outcome.mutable_failure()->set_traceback(std::move(traceback_));
  if (outcome.has_success()) {
    v1::Success& success = *outcome.mutable_success();
    success.mutable_follow_ups()->Swap(effects().mutable_follow_ups());
    success.mutable_events()->Swap(effects().mutable_events());
    if (new_state_.has_value()) success.set_state(*std::move(new_state_));
  }
  observer_->OnOutcome({.other = std::make_shared<v1::Outcome>(std::move(outcome))});
}

v1::Success& Attempt::effects() {
  if (effects_ == nullptr) effects_ = std::make_shared<v1::Outcome>();
  return *effects_->mutable_success();
}

void Attempt::OnResume() {
  outer_service_ = context_.engine.host().SwitchTo(ServiceId::kHandlers);
  context_.stats.loop_job.Set(job_.id, kind(), key());
}

void Attempt::OnSuspend() {
  context_.stats.loop_job.Clear();
  context_.engine.host().SwitchTo(outer_service_);
}

std::optional<std::string_view> Attempt::metadata(std::string_view name) const {
  std::optional<std::string_view> found;
  job_.spec.ForEachMetadatum([&](std::string_view each, std::string_view value) {
    if (each == name) found = value;
  });
  return found;
}

v1::JobSpec Attempt::SpecOf(const NewJob& job) {
  v1::JobSpec spec;
  spec.set_kind(std::string(job.kind));
  spec.set_key(std::string(job.key));
  spec.set_payload(std::string(job.payload));
  spec.set_priority(job.priority);
  spec.set_max_attempts(job.max_attempts);
  if (job.delay > absl::ZeroDuration()) SetDuration(*spec.mutable_delay(), job.delay);
  if (job.timeout != absl::ZeroDuration()) SetDuration(*spec.mutable_timeout(), job.timeout);
  if (!job.group.empty()) spec.set_group(std::string(job.group));
  SetDebounce(job.debounce, spec);
  if (IsLimit(job.expire_after)) SetDuration(*spec.mutable_expire_after(), job.expire_after);
  return spec;
}

void Attempt::Send(const NewJob& job) { *effects().add_follow_ups() = SpecOf(job); }

Task<Result> Attempt::Call(const NewJob& job) {
  internal::Request request;
  request.mutable_call()->set_number(calls_made_++);
  *request.mutable_call()->mutable_job() = SpecOf(job);
  return AwaitCall(std::move(request));
}

Task<Result> Attempt::AwaitCall(internal::Request call) {
  Task<Result> answer = AwaitAnswer(std::move(call));
  if (replay_ != nullptr) answer = workflow().Call(std::move(answer));
  co_return co_await std::move(answer);
}

Task<Result> Attempt::AwaitAnswer(internal::Request call) {
  ++calls_unanswered_;
  const absl::Cleanup answered = [this] { --calls_unanswered_; };
  internal::Reply reply = co_await Ask(std::move(call), /*waits=*/true);
  co_return ResultOf(*reply.mutable_report());
}

Task<v1::OperationResult> Attempt::Operate(v1::Operation operation) {
  operation.set_number(operations_made_++);
  const bool waits = operation.has_wait();
  internal::Request request;
  request.set_linger(observer_ != nullptr && kind_.calling < kMaxLingering);
  *request.mutable_operation() = std::move(operation);
  internal::Reply reply = co_await Ask(std::move(request), waits);
  v1::OperationResult result = std::move(*reply.mutable_result());
  result.set_code(reply.report().code());
  result.set_message(reply.report().message());
  co_return result;
}

Task<internal::Reply> Attempt::Ask(internal::Request request, bool waits) {
  const absl::Status ended = absl::AbortedError("the attempt has ended");
  if (observer_ == nullptr) co_return ErrorReply(0, ended);
  const auto replier = std::make_shared<OwnReplier>();
  std::optional<Calling> calling;
  if (request.has_call()) calling.emplace(*this);
  workflows_.HandleForRun(job_.id, run_, std::make_shared<internal::Request>(std::move(request)),
                          {replier});
  while (!replier->last.has_value()) {
    Future<absl::Status> changed;
    replier->changed = changed.resolver();
    (co_await changed).IgnoreError();
    if (waits && !replier->last.has_value() && !calling.has_value()) calling.emplace(*this);
  }
  // Or a death that it causes now would find it waiting.
  const bool was_waiting = calling.has_value();
  calling.reset();
  if (was_waiting && recorded_) co_await context_.committer.Durable();
  co_return replier->last->retry() ? ErrorReply(0, ended) : *std::move(replier->last);
}

std::unique_ptr<Job::PoolLease> Attempt::LendToPool() {
  return std::make_unique<Lease>(shared_from_this());
}

}  // namespace gyre
