// Joins an attempt to services/replay, which has the rules of the operations that use a history.
#include <utility>

#include "services/engine/run/attempt.h"
#include "services/replay/workflow.h"

namespace gyre {

class Attempt::Replay final : private replay::Host {
 public:
  explicit Replay(Attempt& attempt)
      : attempt_(attempt),
        workflow_(attempt.context_.loop, *this,
                  {.job_id = attempt.id(),
                   .history = attempt.history_.value_or(v1::HistoryState()),
                   .max_bytes = attempt.max_bytes(),
                   .observer = &attempt}) {}

  replay::Workflow& workflow() { return workflow_; }

 private:
  Task<v1::OperationResult> Operate(v1::Operation operation) override {
    return attempt_.Operate(std::move(operation));
  }
  void EndAttempt(v1::Outcome outcome) override { attempt_.EndFromInside(std::move(outcome)); }
  bool Calling() const override { return attempt_.calls_unanswered_ > 0; }
  bool MayBeWorking() const override { return attempt_.working(); }

  Attempt& attempt_;
  replay::Workflow workflow_;
};

void Attempt::DeleteReplay::operator()(Replay* replay) const { delete replay; }

replay::Workflow& Attempt::workflow() {
  if (replay_ == nullptr) replay_.reset(new Replay(*this));
  return replay_->workflow();
}

Task<Result> Attempt::Step(std::string_view name, Task<Result> work, const StepOptions& options) {
  return workflow().Step(name, std::move(work), options);
}

std::string Attempt::step_id() const {
  return replay_ != nullptr ? replay_->workflow().step_id() : std::string();
}

Task<absl::Status> Attempt::SleepFor(std::string_view name, absl::Duration duration,
                                     const EntryOptions& options) {
  return workflow().SleepFor(name, duration, options);
}

Task<absl::Status> Attempt::SleepUntil(std::string_view name, absl::Time time,
                                       const EntryOptions& options) {
  return workflow().SleepUntil(name, time, options);
}

Task<Result> Attempt::Receive(std::string_view name, absl::Duration timeout,
                              const EntryOptions& options) {
  return workflow().Receive(name, timeout, options);
}

Task<absl::Status> Attempt::SendSignal(std::string_view job_id, std::string_view name,
                                       std::string_view payload, const EntryOptions& options) {
  return workflow().SendSignal(job_id, name, payload, options);
}

Task<absl::StatusOr<ChildJob>> Attempt::Spawn(const NewJob& job, const SpawnOptions& options) {
  return workflow().Spawn(SpecOf(job), options);
}

Task<Result> Attempt::Join(const ChildJob& child) { return workflow().Join(child); }

Task<absl::StatusOr<std::vector<std::string>>> Attempt::JoinAll(
    std::span<const ChildJob> children) {
  return workflow().JoinAll(children);
}

Task<absl::Status> Attempt::CancelChild(const ChildJob& child) {
  return workflow().CancelChild(child);
}

Task<absl::StatusOr<RaceWinner>> Attempt::First(std::string_view name, const RaceEntrants& entrants,
                                                const EntryOptions& options) {
  return workflow().First(name, entrants, options);
}

Task<Result> Attempt::Restart(std::string_view payload) { return workflow().Restart(payload); }

void Attempt::Dropped(std::string_view name) { workflow().Dropped(name); }

}  // namespace gyre
