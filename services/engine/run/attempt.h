// One run of a handler on one job, in this kernel.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "kernel/task.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"
#include "services/engine/workflow/workflows.h"
#include "services/protocol/note_buffer.h"
#include "services/sdk/internal/error_site.h"
#include "services/sdk/job.h"

namespace gyre {

namespace replay {
class Workflow;
}  // namespace replay

// Shared between its job and the work that it has on the pool, which cannot be stopped. Used on
// the loop's thread.
class Attempt final : public Job,
                      public std::enable_shared_from_this<Attempt>,
                      private TaskObserver {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // May be called inside Start, and may destroy the attempt.
    virtual void OnOutcome(Outcome outcome) = 0;
    // It has begun to wait for one or more calls or entries, or has stopped.
    virtual void OnCalling(bool calling) = 0;
    virtual void OnNotes(const v1::Notes& notes) = 0;
  };

  // The job's actor has its state in memory. `run` is the number of the Run that this is for.
  Attempt(Context& context, Workflows& workflows, NotePacer& pacer, const LiveJob& job,
          uint64_t run, Observer& observer);

  // The handler waits until `predecessor` is gone.
  void Start(const Handler& handler, std::weak_ptr<Attempt> predecessor);

  // From now on the observer hears nothing, and no more work starts on the pool.
  void Abandon();
  // Gives the observer, at once, whatever has been logged or reported.
  void FlushNotes();
  // Whether a thread of the pool is running its work.
  bool working() const { return working_.load() > 0; }

  std::string id() const override { return FormatJobId(job_.id); }
  std::string_view kind() const override { return job_.spec.kind(); }
  std::string_view key() const override { return job_.spec.key(); }
  std::string_view group() const override { return job_.spec.group(); }
  std::string_view payload() const override { return job_.spec.payload(); }
  std::string_view state() const override { return state_ ? *state_ : std::string_view(); }
  uint32_t attempt() const override { return number_; }
  std::optional<std::string_view> metadata(std::string_view name) const override;
  size_t max_bytes() const override { return context_.settings.limits.max_payload_bytes; }
  void SetState(std::string state) override { new_state_ = std::move(state); }
  void Send(const NewJob& job) override;
  void Emit(std::string event) override { effects().add_events(std::move(event)); }
  Task<Result> Call(const NewJob& job) override;

  // These two are in attempt_notes.cc.
  void Log(std::string_view text) override;
  void Progress(double done, double total, std::string_view note) override;

  // These are in attempt_workflow.cc.
  Task<Result> Step(std::string_view name, Task<Result> work, const StepOptions& options) override;
  std::string step_id() const override;
  Task<absl::Status> SleepFor(std::string_view name, absl::Duration duration,
                              const EntryOptions& options) override;
  Task<absl::Status> SleepUntil(std::string_view name, absl::Time time,
                                const EntryOptions& options) override;
  Task<Result> Receive(std::string_view name, absl::Duration timeout,
                       const EntryOptions& options) override;
  Task<absl::Status> SendSignal(std::string_view job_id, std::string_view name,
                                std::string_view payload, const EntryOptions& options) override;
  Task<absl::StatusOr<ChildJob>> Spawn(const NewJob& job, const SpawnOptions& options) override;
  Task<Result> Join(const ChildJob& child) override;
  Task<absl::StatusOr<std::vector<std::string>>> JoinAll(
      std::span<const ChildJob> children) override;
  Task<absl::Status> CancelChild(const ChildJob& child) override;
  Task<absl::StatusOr<RaceWinner>> First(std::string_view name, const RaceEntrants& entrants,
                                         const EntryOptions& options) override;
  Task<Result> Restart(std::string_view payload) override;
  void Dropped(std::string_view name) override;

 private:
  class Lease;
  class Calling;
  class Replay;
  struct DeleteReplay {
    void operator()(Replay* replay) const;
  };

  static v1::JobSpec SpecOf(const NewJob& job);

  Task<Result> Run(const Handler& handler, std::weak_ptr<Attempt> predecessor);
  Task<Result> AwaitCall(internal::Request call);
  Task<Result> AwaitAnswer(internal::Request call);
  // It fills in the number.
  Task<v1::OperationResult> Operate(v1::Operation operation);
  // Gives the last reply. With `waits`, the attempt counts as waiting while the request stands.
  Task<internal::Reply> Ask(internal::Request request, bool waits);
  void End();
  void EndFromInside(v1::Outcome outcome);
  // A success gets the state, follow-ups and events.
  void Report(v1::Outcome outcome);
  void DestroyHandlerUnlessWorking();
  replay::Workflow& workflow();
  v1::Success& effects();
  // Any thread may call these three.
  bool Replaying();
  NoteBuffer& notes();
  void SendNotesSoon();

  void OnResume() override;
  void OnSuspend() override;
  std::unique_ptr<PoolLease> LendToPool() override;

  Context& context_;
  Workflows& workflows_;
  NotePacer& pacer_;
  const Origin job_;
  const uint64_t run_;
  const Kind& kind_;
  // As of its start.
  const std::optional<v1::HistoryState> history_;
  const SharedState state_;
  const uint32_t number_;
  const bool recorded_;  // The store says whether it is running or waiting.
  Observer* observer_;
  std::optional<std::string> new_state_;
  std::shared_ptr<v1::Outcome> effects_;  // Null until it has follow-ups or events.
  std::once_flag making_notes_;
  std::shared_ptr<NoteBuffer> notes_;
  std::atomic<bool> has_notes_ = false;
  std::string traceback_;
  int64_t outer_service_ = 0;
  uint32_t calls_made_ = 0;
  uint32_t operations_made_ = 0;
  uint32_t calls_awaited_ = 0;
  uint32_t calls_unanswered_ = 0;  // Unlike the count above, it leaves out waits for entries.
  std::atomic<bool> abandoned_ = false;
  std::atomic<int> working_ = 0;
  std::unique_ptr<Replay, DeleteReplay> replay_;  // Null until the handler uses its history.
  Task<Result> task_;
};

}  // namespace gyre
