#include "services/engine/run/runner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "services/blame/blame.h"
#include "services/common/rare_path.h"
#include "services/engine/lifecycle/job_notes.h"

namespace gyre {
namespace {

// Beyond this many of a kind's attempts waiting for calls, only the called jobs start.
constexpr size_t kMaxCalling = 10'000;

// What a dead kernel was running stands at the front of its queues. So the starts of a kind are
// recorded only until this many of those attempts have ended.
constexpr size_t kAttemptsToRecord = 1000;
// Every recorded job shares the next death, even if it has yet to begin or has just ended.
constexpr size_t kRecordedPerCommit = 4;

constexpr absl::Duration kCheckStragglersEvery = absl::Milliseconds(100);

}  // namespace

class Runner::LocalRun final : public Run, private Attempt::Observer {
 public:
  LocalRun(Runner& runner, LiveJob& job)
      // Apart from the numbers of leases, which are ticks.
      : Run(++runner.runs_),
        runner_(runner),
        job_(job),
        place_(runner.occupancy_, ShareOf(job.progress())),
        started_ns_(runner.context_.loop.NowNs()),
        attempt_(std::make_shared<Attempt>(runner.context_, runner.workflows_, runner.note_pacer_,
                                           job, number(), static_cast<Observer&>(*this))) {
    ++job_.kind->running;
    ++job_.partition->running;
  }

  ~LocalRun() override {
    ending_ = true;
    attempt_->Abandon();
    if (!concluded_ && attempt_.use_count() > 1) runner_.AddStraggler(job_, attempt_);
    --job_.kind->running;
    --job_.partition->running;
    runner_.on_room_(*job_.kind);
  }

  Attempt& attempt() const { return *attempt_; }
  Occupancy::Place& place() { return place_; }
  // The wait for its record is none of its time.
  void RestartClock() { started_ns_ = runner_.context_.loop.NowNs(); }

  // Left until the handler has suspended: most never do.
  void StartTimeout() {
    if (!timeout_.has_value()) timeout_.emplace(runner_.context_.loop);
    timeout_->Start(Left(), [this] {
      if (concluded_) return;
      Left() > absl::ZeroDuration() ? StartTimeout() : runner_.lifecycle_.TimeOut(job_);
    });
  }

  absl::Duration Age() const override {
    return absl::Nanoseconds(runner_.context_.loop.NowNs() - started_ns_);
  }

  void OnEnd(const absl::Status&) override {
    attempt_->FlushNotes();
    job_.kind->stats->run.Record(runner_.context_.loop.NowNs() - started_ns_);
    if (job_.progress().has_start() && job_.kind->attempts_to_record > 0) {
      --job_.kind->attempts_to_record;
    }
  }

 private:
  absl::Duration Left() const {
    return TimeLeft(job_.timeout(), Age(), runner_.context_.loop.NowNs());
  }

  void OnNotes(const v1::Notes& notes) override {
    // Its number would come again in the next kernel.
    if (log_tick_ == 0) log_tick_ = runner_.context_.NextTick();
    RecordNotes(runner_.jobs_, job_, log_tick_, notes);
  }

  void OnOutcome(Outcome outcome) override {
    concluded_ = true;
    if (outcome.other != nullptr && outcome.other->has_suspension()) {
      return runner_.workflows_.Suspend(job_, std::move(outcome.other));
    }
    Lifecycle& lifecycle = runner_.lifecycle_;
    if (lifecycle.CanFinish(job_)) return lifecycle.Conclude(job_, std::move(outcome));
    lifecycle.ConcludeWhenFinishable(job_.id(), number(), std::move(outcome));
  }

  void OnCalling(bool calling) override {
    calling ? ++job_.kind->calling : --job_.kind->calling;
    runner_.on_room_(*job_.kind);
    if (ending_) return;
    place_.SetWaiting(calling);
    const bool isolated = runner_.isolation_.begun() && runner_.isolated_job_ == job_.id();
    if (!calling && !isolated) runner_.vacancy_.Disturb();
    if (!job_.progress().has_start()) return;
    job_.progress().mutable_start()->set_waiting(calling);
    runner_.Rewrite(job_);
  }

  Runner& runner_;
  LiveJob& job_;
  Occupancy::Place place_;
  bool concluded_ = false;
  bool ending_ = false;
  int64_t started_ns_;
  uint64_t log_tick_ = 0;
  const std::shared_ptr<Attempt> attempt_;
  std::optional<Timer> timeout_;
};

Runner::Runner(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, Workflows& workflows,
               absl::AnyInvocable<void(Kind&)> on_room)
    : context_(context),
      jobs_(jobs),
      lifecycle_(lifecycle),
      workflows_(workflows),
      on_room_(std::move(on_room)),
      occupancy_changed_(context.loop),
      occupancy_(context.loop, context.settings.isolation,
                 [this] { occupancy_changed_.Start([this] { OnOccupancyChanged(); }); }),
      vacancy_(context, occupancy_, [this] { WakeHeldUp(); }),
      isolation_(
          context, [this] { WakeHeldUp(); }, [this] { OnIsolationEnded(); }),
      straggler_timer_(context.loop) {}

void Runner::Adopt(OwnedPartition& owned, const PartitionImage& image, uint64_t incarnation) {
  incarnation_ = incarnation;
  if (!image.abandoned) return;
  owned.abandoned_at_tick = image.last_tick;
  for (const auto& [kind, tally] : owned.tallies) kind->attempts_to_record = kAttemptsToRecord;
}

void Runner::Drop(OwnedPartition& owned) {
  for (const auto& [id, job] : owned.jobs) {
    if (!job->progress().has_start()) continue;
    job->run.reset();
    Reached<"a recorded start is queued again as its partition goes">();
    lifecycle_.Requeue(*job);
  }
}

bool Runner::HasRoom(Kind& kind, int priority) {
  if (vacancy_.closed() && priority != kIsolatedPriority) {
    held_up_.insert(&kind);
    return false;
  }
  return kind.running - kind.calling < kind.handler->concurrency &&
         (kind.calling < kMaxCalling || priority >= kCallPriority);
}

bool Runner::Fits(const LiveJob& job) {
  const bool fits = job.progress().blame().isolated()
                        ? isolation_.IsReadyFor(job, incarnation_) && occupancy_.running() == 0
                        : occupancy_.Fits(ShareOf(job.progress()));
  if (!fits) held_up_.insert(job.kind);
  return fits;
}

bool Runner::KeepsPace(const LiveJob& job) {
  // Jobs that go on running earn a larger step, so that thousands of them soon run again.
  const Kind& kind = *job.kind;
  return kind.recording < std::max(kRecordedPerCommit, kind.running / 2) || !MayHaveKilled(job);
}

bool Runner::MayHaveKilled(const LiveJob& job) {
  return job.progress().has_blame() ||
         (job.kind->attempts_to_record > 0 && TickOf(job.id()) <= job.partition->abandoned_at_tick);
}

void Runner::OnOccupancyChanged() {
  vacancy_.Update();
  if (isolation_.begun() && !occupancy_.isolated()) isolation_.End();
  WakeHeldUp();
}

void Runner::OnIsolationEnded() {
  LiveJob* job = jobs_.FindJob(isolated_job_);
  if (job == nullptr || !job->progress().start().alone()) return;
  job->progress().mutable_start()->set_alone(false);
  Rewrite(*job);
}

void Runner::WakeHeldUp() {
  for (Kind* kind : std::exchange(held_up_, {})) on_room_(*kind);
}

void Runner::Rewrite(LiveJob& job) {
  jobs_.Move(job, v1::JOB_STATUS_RUNNING, job.progress().sort_key());
}

void Runner::Start(LiveJob& job) {
  if (!MayHaveKilled(job) && !AwaitsFirstStart(job)) {
    lifecycle_.PrefetchFinish(job);
    jobs_.MarkRunning(job);
    job.run = std::make_unique<LocalRun>(*this, job);
    return Launch(job);
  }
  Lifecycle::MarkStarted(job);
  const internal::Blame& blame = job.progress().blame();
  job.progress().mutable_start()->set_incarnation(incarnation_);
  job.progress().mutable_start()->set_alone(blame.isolated() && blame.whole_node());
  jobs_.Move(job, v1::JOB_STATUS_RUNNING, context_.NextTick());
  auto run = std::make_unique<LocalRun>(*this, job);
  if (blame.isolated()) {
    isolated_job_ = job.id();
    isolation_.Begin();
    run->place().Isolate(IsolationFor(blame, context_.settings.isolation));
  }
  job.run = std::move(run);
  ++job.kind->recording;
  context_.committer.WhenDurable([this, &kind = *job.kind, id = job.id(), number = runs_] {
    --kind.recording;
    on_room_(kind);
    LiveJob* recorded = jobs_.FindJob(id);
    if (recorded == nullptr || !recorded->IsRun(number)) return;
    static_cast<LocalRun&>(*recorded->run).RestartClock();
    Launch(*recorded);
  });
}

void Runner::Launch(LiveJob& job) {
  std::weak_ptr<Attempt> predecessor;
  if (!stragglers_.empty()) {
    const auto straggler = stragglers_.find(HeldBy(job));
    if (straggler != stragglers_.end()) predecessor = straggler->second.attempt;
  }
  auto& run = static_cast<LocalRun&>(*job.run);
  run.attempt().Start(*job.kind->handler, std::move(predecessor));
  if (job.run != nullptr) run.StartTimeout();
}

ActorName Runner::HeldBy(const LiveJob& job) {
  // A job without a key holds up only its own next attempt.
  return job.actor != nullptr ? *job.actor->name : ActorName(nullptr, FormatJobId(job.id()));
}

void Runner::AddStraggler(const LiveJob& job, std::weak_ptr<Attempt> attempt) {
  const int64_t deadline_ns = DeadlineNs(context_.loop.NowNs(), context_.settings.kill_after);
  stragglers_[HeldBy(job)] = {std::move(attempt), job.id(), deadline_ns,
                              std::make_unique<Occupancy::Place>(occupancy_, 0)};
  if (straggler_timer_.active()) return;
  straggler_timer_.StartInterval(kCheckStragglersEvery, [this] { CheckStragglers(); });
}

void Runner::CheckStragglers() {
  absl::erase_if(stragglers_, [](const auto& entry) { return entry.second.attempt.expired(); });
  if (stragglers_.empty()) return straggler_timer_.Stop();
  for (const auto& [name, straggler] : stragglers_) {
    if (context_.loop.NowNs() < straggler.deadline_ns) continue;
    const std::shared_ptr<Attempt> attempt = straggler.attempt.lock();
    if (attempt == nullptr || !attempt->working()) continue;
    return context_.store.Fail(absl::DeadlineExceededError(
        absl::StrCat("the work that job ", FormatJobId(straggler.job),
                     " left on the pool has not returned after ",
                     absl::FormatDuration(context_.settings.kill_after), " (--kill-after)")));
  }
}

}  // namespace gyre
