#include "services/supervisor/slots/restart_rules.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernel/clock.h"
#include "services/common/log.h"

namespace gyre {
namespace {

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

void LogDeath(const KernelEntry& kernel, const Verdict& verdict) {
  LogFields fields = {{"kernel", kernel.slot}, {"pid", kernel.process->pid()}};
  if (const std::optional<RunningJob>& job = verdict.culprit) {
    fields.insert(fields.end(),
                  {{"kind", job->kind}, {"key", job->key}, {"job", FormatJobId(job->id)}});
  }
  LogError("a kernel " + verdict.death.reason(), fields);
}

}  // namespace

Setback RestartRules::OnDeath(const KernelEntry& kernel, const Verdict& verdict, bool clean,
                              bool shared) {
  if (kernel.stage != KernelStage::kStarting && kernel.stage != KernelStage::kServing) {
    if (!clean && kernel.was_ready()) LogDeath(kernel, verdict);
    return {};
  }
  // Before the server is up, a kernel's own Failed is a verdict on the store or the settings.
  const bool refused = !table_.started() && verdict.restart_reason == RestartReason::kError;
  if (!refused && kernel.stage == KernelStage::kServing) return OnLost(kernel, verdict);
  const std::string cause = CauseOf(verdict, "a new kernel");
  if (!refused || !verdict.unavailable || !shared) {
    return OnStartFailed(kernel.slot, cause, kernel.stale);
  }
  LogWarning("a kernel cannot use the database yet; trying again",
             {{"kernel", kernel.slot}, {"cause", verdict.death.reason()}});
  table_.NoteFailure(table_[kernel.slot], cause);
  BackOff(table_[kernel.slot], absl::ZeroDuration());
  return {};
}

Setback RestartRules::OnLost(const KernelEntry& kernel, const Verdict& verdict) {
  LogDeath(kernel, verdict);
  KernelSlot& slot = table_[kernel.slot];
  CountRestart(slot, verdict.restart_reason);
  table_.NoteFailure(slot, CauseOf(verdict, "a kernel"));
  const int64_t now_ns = table_.NowNs();
  // A culprit's strikes put an end to its crashes; a backoff would only punish the other keys.
  if (verdict.culprit) {
    slot.reserved_until_ns = DeadlineNs(now_ns, kWaitForReplacementWithCulprit);
    return {};
  }
  const absl::Duration wait = BackOff(slot, absl::Nanoseconds(now_ns - kernel.stage_began_ns));
  slot.reserved_until_ns =
      wait == absl::ZeroDuration() ? DeadlineNs(now_ns, kWaitForReplacement) : 0;
  if (wait > absl::ZeroDuration()) {
    LogWarning("a kernel keeps dying; its replacement waits",
               {{"kernel", kernel.slot}, {"seconds", absl::ToDoubleSeconds(wait)}});
  }
  if (!slot.failing || kernel.stale) return {};
  return {.reload = absl::FailedPreconditionError("new kernels keep dying: " + slot.last_failure)};
}

Setback RestartRules::OnStartFailed(uint32_t number, const std::string& cause, bool stale) {
  if (!table_.started()) return {.start = absl::FailedPreconditionError(cause)};
  LogError("a kernel could not start", {{"kernel", number}, {"cause", cause}});
  Setback setback;
  if (!stale) {
    setback.reload =
        absl::FailedPreconditionError(cause + "; the kernels not yet replaced go on serving");
  }
  KernelSlot& slot = table_[number];
  if (slot.serving != nullptr) return setback;

  table_.NoteFailure(slot, cause);
  const absl::Duration wait = BackOff(slot, absl::ZeroDuration());
  if (slot.has_served) CountRestart(slot, RestartReason::kError);
  if (wait == absl::ZeroDuration()) return setback;
  // It has had its free tries. A slot that was only being added is given up.
  slot.reserved_until_ns = 0;
  if (!slot.has_served && number > 0) table_.Resize(number);
  setback.scale = absl::FailedPreconditionError(cause);
  return setback;
}

void RestartRules::OnReady(const KernelEntry& kernel) {
  KernelSlot& slot = table_[kernel.slot];
  if (slot.serving != nullptr) CountRestart(slot, RestartReason::kReload);
}

void RestartRules::OnLeaseLost() {
  for (KernelSlot& slot : table_.slots()) {
    if (slot.serving != nullptr) CountRestart(slot, RestartReason::kError);
  }
  table_.Abandon("because the node's lease had run out");
  for (KernelSlot& slot : table_.slots()) table_.NoteFailure(slot, "the node's lease ran out");
}

void RestartRules::ResetBackoffs() {
  for (KernelSlot& slot : table_.slots()) {
    slot.backoff = {};
    slot.start_at_ns = 0;
    slot.failing = false;
  }
}

absl::Duration RestartRules::BackOff(KernelSlot& slot, absl::Duration served) {
  const absl::Duration wait = slot.backoff.AfterDeath(served);
  slot.start_at_ns = DeadlineNs(table_.NowNs(), wait);
  slot.failing = wait >= kFailingFromWait;
  return wait;
}

void RestartRules::CountRestart(KernelSlot& slot, RestartReason reason) {
  ++slot.restarts;
  metrics_.CountRestart(reason);
}

}  // namespace gyre
