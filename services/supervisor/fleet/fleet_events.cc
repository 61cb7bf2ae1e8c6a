#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernel/clock.h"
#include "services/common/log.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {
namespace {

constexpr absl::Duration kTimeToStart = absl::Minutes(1);
constexpr size_t kMaxDeathsKept = 64;

// A replacement is normally up well within this, and then no partition has to move twice.
constexpr absl::Duration kWaitForReplacement = absl::Milliseconds(400);
// The partitions hold the job that killed their kernel, which would do the same to a survivor.
constexpr absl::Duration kWaitForReplacementWithCulprit = absl::Seconds(10);

// From this wait between a slot's kernels on, clients are refused and not held.
constexpr absl::Duration kFailingFromWait = absl::Milliseconds(400);

// `subject` is what to call the kernel, unless it gave the cause in its own words.
std::string CauseOf(const Verdict& verdict, const char* subject) {
  absl::string_view reason = verdict.death.reason();
  return absl::ConsumePrefix(&reason, "failed: ") ? std::string(reason)
                                                  : absl::StrCat(subject, " ", reason);
}

void LogDeath(uint32_t slot, pid_t pid, const Verdict& verdict) {
  LogFields fields = {{"kernel", slot}, {"pid", pid}};
  if (const std::optional<RunningJob>& job = verdict.culprit) {
    fields.insert(fields.end(),
                  {{"kind", job->kind}, {"key", job->key}, {"job", FormatJobId(job->id)}});
  }
  LogError("a kernel " + verdict.death.reason(), fields);
}

}  // namespace

void Fleet::StartKernel(uint32_t slot_number) {
  const uint64_t id = next_incarnation_++;
  internal::KernelConfig config = options_.kernel;
  config.set_incarnation(id);
  config.set_slot(slot_number);
  if (membership_ != nullptr) config.set_store(membership_->url());
  *config.mutable_secrets() = secrets_.secrets();
  const std::shared_ptr<const KernelFiles> files = reload_waiters_.empty() ? files_ : reload_files_;
  absl::StatusOr<std::unique_ptr<KernelProcess>> process = KernelProcess::Start(
      loop_, *files, store_lock_, config,
      {.on_message = [this, id](const internal::ToSupervisor& message) { OnMessage(id, message); },
       .on_death = [this, id](const Verdict& verdict,
                              bool clean) { OnDeath(id, verdict, clean); }});
  if (!process.ok()) return OnStartFailed(slot_number, std::string(process.status().message()));

  Incarnation& kernel = kernels_[id] = {id, slot_number, *std::move(process), files};
  SetStage(kernel, Stage::kStarting);
  kernel.process->KillAfter(kTimeToStart, "because it was not ready after a minute");
  if (membership_ != nullptr) kernel.process->SetLease(membership_->lease_until_ns());
  metrics_.Attach(slot_number, kernel.process->stats());
  slots_[slot_number].starting = &kernel;
}

void Fleet::OnMessage(uint64_t id, const internal::ToSupervisor& message) {
  Incarnation& kernel = kernels_.at(id);
  if (message.has_ready() && kernel.stage == Stage::kStarting) {
    OnReady(kernel, message.ready().address());
  } else if (message.has_settled()) {
    kernel.settled_version = std::max(kernel.settled_version, message.settled().plan_version());
    Reconcile();
  } else if (message.has_stall()) {
    if (stalls_.Record(id, kernel.slot, message.stall(), MonotonicNs())) {
      metrics_.CountStall(kernel.slot, message.stall().stall().kind());
    }
  } else if (message.has_admin_call()) {
    ++kernel.open_calls;
    callbacks_.on_admin_call(id, message.admin_call());
  }
}

void Fleet::OnReady(Incarnation& kernel, const std::string& address) {
  Slot& slot = slots_[kernel.slot];
  if (slot.serving != nullptr) {
    Retire(*slot.serving);
    CountRestart(slot, RestartReason::kReload);
  }
  slot.serving = std::exchange(slot.starting, nullptr);
  slot.has_served = true;
  if (kernel.files->NewerThan(*files_)) files_ = kernel.files;
  SetStage(kernel, Stage::kServing);
  kernel.address = address;
  kernel.process->KillAfter(absl::InfiniteDuration(), "");
  if (started_)
    LogInfo("a kernel is up", {{"kernel", kernel.slot}, {"pid", kernel.process->pid()}});
  plan_outdated_ = true;
  Reconcile();
  callbacks_.on_capacity();
}

void Fleet::OnDeath(uint64_t id, const Verdict& verdict, bool clean) {
  const Incarnation kernel = std::move(kernels_.extract(id).mapped());
  metrics_.Detach(kernel.process->stats());
  stalls_.EndAll(id, MonotonicNs());
  stalls_.WriteLines(MonotonicNs());
  // Even with no suspects: that clears the jobs whose starts it had recorded.
  if (verdict.death.suspects_size() > 0 || (!clean && !kernel.address.empty())) {
    deaths_.emplace_back(verdict.death).set_incarnation(id);
    if (deaths_.size() > kMaxDeathsKept) deaths_.pop_front();
  }
  plan_outdated_ = true;

  Slot& slot = slots_[kernel.slot];
  if (kernel.stage == Stage::kStarting) slot.starting = nullptr;
  if (kernel.stage == Stage::kServing) slot.serving = nullptr;
  // Before the server is up, a kernel's own Failed is a verdict on the store or the settings.
  const bool refused = !started_ && verdict.restart_reason == RestartReason::kError;
  const bool wanted = kernel.stage == Stage::kStarting || kernel.stage == Stage::kServing;
  if (refused && wanted && verdict.unavailable && membership_ != nullptr) {
    LogWarning("a kernel cannot use the database yet; trying again",
               {{"kernel", kernel.slot}, {"cause", verdict.death.reason()}});
    NoteFailure(slot, CauseOf(verdict, "a new kernel"));
    BackOff(slot, absl::ZeroDuration());
  } else if (kernel.stage == Stage::kStarting || (kernel.stage == Stage::kServing && refused)) {
    OnStartFailed(kernel.slot, CauseOf(verdict, "a new kernel"), kernel.stale);
  } else if (kernel.stage == Stage::kServing) {
    OnLost(kernel, verdict);
  } else if (!clean && !kernel.address.empty()) {
    LogDeath(kernel.slot, kernel.process->pid(), verdict);
  }
  Reconcile();
}

void Fleet::OnLost(const Incarnation& kernel, const Verdict& verdict) {
  LogDeath(kernel.slot, kernel.process->pid(), verdict);
  Slot& slot = slots_[kernel.slot];
  CountRestart(slot, verdict.restart_reason);
  NoteFailure(slot, CauseOf(verdict, "a kernel"));
  const int64_t now_ns = loop_.NowNs();
  // A culprit's strikes put an end to its crashes; a backoff would only punish the other keys.
  if (verdict.culprit) {
    slot.reserved_until_ns = DeadlineNs(now_ns, kWaitForReplacementWithCulprit);
    return;
  }
  const absl::Duration wait = BackOff(slot, absl::Nanoseconds(now_ns - kernel.stage_began_ns));
  if (slot.failing && !kernel.stale) {
    Tell(reload_waiters_,
         absl::FailedPreconditionError("new kernels keep dying: " + slot.last_failure));
  }
  slot.reserved_until_ns =
      wait == absl::ZeroDuration() ? DeadlineNs(now_ns, kWaitForReplacement) : 0;
  if (wait > absl::ZeroDuration()) {
    LogWarning("a kernel keeps dying; its replacement waits",
               {{"kernel", kernel.slot}, {"seconds", absl::ToDoubleSeconds(wait)}});
  }
}

void Fleet::OnStartFailed(uint32_t slot_number, const std::string& cause, bool stale) {
  if (!started_) {
    callbacks_.on_started(absl::FailedPreconditionError(cause));
    return Stop();
  }
  LogError("a kernel could not start", {{"kernel", slot_number}, {"cause", cause}});
  // A kernel from before the reload says nothing about the reload's files.
  if (!stale) {
    Tell(reload_waiters_,
         absl::FailedPreconditionError(cause + "; the kernels not yet replaced go on serving"));
  }
  Slot& slot = slots_[slot_number];
  if (slot.serving != nullptr) return;

  NoteFailure(slot, cause);
  const absl::Duration wait = BackOff(slot, absl::ZeroDuration());
  if (slot.has_served) CountRestart(slot, RestartReason::kError);
  if (wait == absl::ZeroDuration()) return;
  // It has had its free tries. A slot that was only being added is given up.
  slot.reserved_until_ns = 0;
  if (!slot.has_served && slot_number > 0) wanted_ = std::min(wanted_, slot_number);
  Tell(scale_waiters_, absl::FailedPreconditionError(cause));
}

absl::Duration Fleet::BackOff(Slot& slot, absl::Duration served) {
  const absl::Duration wait = slot.backoff.AfterDeath(served);
  slot.start_at_ns = DeadlineNs(loop_.NowNs(), wait);
  slot.failing = wait >= kFailingFromWait;
  return wait;
}

void Fleet::CountRestart(Slot& slot, RestartReason reason) {
  ++slot.restarts;
  metrics_.CountRestart(reason);
}

}  // namespace gyre
