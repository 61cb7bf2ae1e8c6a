// A workflow's steps.
#include <exception>

#include "absl/strings/str_cat.h"
#include "kernel/future.h"
#include "services/protocol/times.h"
#include "services/replay/failures.h"
#include "services/replay/new_entries.h"
#include "services/replay/workflow.h"
#include "services/sdk/internal/errors.h"

namespace gyre::replay {

// Runs a step's work as a task of its own, whose observer knows when it has the thread. That is
// what tells an operation inside the step from one in a branch beside it.
class Workflow::StepTask final : private TaskObserver {
 public:
  StepTask(Workflow& workflow, const Point& point, Task<Result> work)
      : workflow_(workflow),
        id_(absl::StrCat(workflow.options_.job_id, "/", workflow.state_.generation(), "/",
                         point.name, "/", point.occurrence)),
        work_(std::move(work)) {}

  Task<Result> Run() {
    Future<absl::Status> done;
    work_.Start(
        workflow_.loop_, [resolve = done.resolver()]() mutable { resolve(absl::OkStatus()); },
        this);
    // Until here the work ran inside the handler's task, whose observer knew of that.
    outer_ = workflow_.options_.observer;
    (co_await done).IgnoreError();
    try {
      co_return work_.TakeResult();
    } catch (const std::exception& error) {
      co_return absl::InternalError(absl::StrCat("it threw an exception: ", error.what()));
    } catch (...) {
      co_return absl::InternalError("it threw an exception");
    }
  }

 private:
  void OnResume() override {
    if (outer_ != nullptr) outer_->OnResume();
    workflow_.step_id_ = &id_;
  }
  void OnSuspend() override {
    workflow_.step_id_ = nullptr;
    if (outer_ != nullptr) outer_->OnSuspend();
  }

  Workflow& workflow_;
  const std::string id_;
  TaskObserver* outer_ = nullptr;
  Task<Result> work_;
};

Task<Result> Workflow::Step(std::string_view name, Task<Result> work, const StepOptions& options) {
  return Guard(
      RunStep(PointFor(v1::ENTRY_TYPE_STEP, name, {.was = options.was, .added = options.added}),
              std::move(work), options.max_attempts));
}

Task<Result> Workflow::RunStep(Point point, Task<Result> work, uint32_t max_attempts) {
  Found found = co_await Match(v1::ENTRY_TYPE_STEP, point);
  if (!found.ok()) co_return found.status();
  std::optional<v1::Entry>& entry = *found;
  if (entry.has_value() && entry->status() != v1::ENTRY_STATUS_PENDING) {
    if (entry->status() != v1::ENTRY_STATUS_SUCCEEDED) co_return RaiseStepFailure(point, *entry);
    co_return std::move(*entry->mutable_result());
  }
  const absl::Status admitted = co_await Admit(point, /*waits=*/false);
  if (!admitted.ok()) co_return admitted;
  if (!entry.has_value() && state_.full()) {
    co_return EndWith(FailureOf(Permanent(
        absl::StrCat("the history is at its limit of entries or bytes, so ", point.Describe(),
                     " was not run; restart a long job, or divide it among children"))));
  }
  co_return co_await TryStep(point, std::move(work), max_attempts, entry);
}

Task<Result> Workflow::TryStep(const Point& point, Task<Result> work, uint32_t max_attempts,
                               const std::optional<v1::Entry>& earlier) {
  const Busy busy(*this);
  const int64_t started_ns = loop_.NowNs();
  StepTask task(*this, point, std::move(work));
  Result value = co_await task.Run();
  // As after a crash, the history shows no sign of this try.
  if (ScopeOfSnooze(value.status()).has_value()) co_return EndWith(FailureOf(value.status()));
  if (value.ok() && value->size() > options_.max_bytes) {
    value = Permanent(absl::StrCat("its value is over the limit of ", options_.max_bytes,
                                   " bytes; the server's --max-payload raises it"));
  }

  v1::NewEntry fresh = NewEntryOf(v1::ENTRY_TYPE_STEP);
  v1::NewEntry::Step& step = *fresh.mutable_step();
  SetDuration(*step.mutable_took(), Since(started_ns));
  if (earlier.has_value()) step.set_position(earlier->position());
  const uint32_t tries = (earlier.has_value() ? earlier->failures() : 0) + 1;
  if (value.ok()) {
    step.set_status(v1::ENTRY_STATUS_SUCCEEDED);
    step.set_result(*value);
  } else if (IsPermanent(value.status()) || (max_attempts > 0 && tries >= max_attempts)) {
    step.set_status(v1::ENTRY_STATUS_FAILED);
    step.set_error(TextOf(value.status()));
  } else {
    step.set_status(v1::ENTRY_STATUS_PENDING);
    step.set_error(TextOf(value.status()));
    // The handler is not shown a passing fault, or it would undo its work.
    v1::Outcome outcome = FailureOf(value.status());
    outcome.mutable_failure()->set_error(absl::StrCat(point.Describe(), " failed: ", step.error()));
    outcome.mutable_failure()->set_step_has_tries(max_attempts > 0);
    End(std::move(outcome));
  }

  const absl::StatusOr<v1::Entry> entry = co_await Record(point, std::move(fresh));
  // Work that has been done and cannot be recorded must not look like work that failed.
  if (!entry.ok()) co_return EndWith(FailureOf(entry.status()));
  if (entry->status() == v1::ENTRY_STATUS_FAILED) co_return RaiseStepFailure(point, *entry);
  co_return value;
}

absl::Status Workflow::RaiseStepFailure(const Point& point, const v1::Entry& entry) {
  return Raise(StepFailureError(absl::StrCat(point.Describe(), " failed: ", entry.error())),
               {entry.position()});
}

}  // namespace gyre::replay
