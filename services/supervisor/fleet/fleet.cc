#include "services/supervisor/fleet/fleet.h"

#include <fcntl.h>

#include <algorithm>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "google/protobuf/util/time_util.h"
#include "kernel/clock.h"

namespace gyre {
namespace {

constexpr size_t kMaxStartingAtOnce = 8;
// Old kernels stay while their clients have calls open. Beyond one for each slot and this many,
// a reload waits for some to go.
constexpr size_t kMaxExtraExiting = 8;
constexpr size_t kMaxWaiters = 64;

// Covers the grace for running jobs, and a large fold on a slow disk.
constexpr absl::Duration kTimeToHandOver = absl::Minutes(1);
// These three keep a shutdown within 5 s of --drain, and so within Kubernetes' default of 30 s.
constexpr absl::Duration kTimeToFlush = absl::Seconds(2);
constexpr absl::Duration kLastCallsAtShutdown = absl::Seconds(1);
constexpr absl::Duration kTimeToExit = absl::Milliseconds(1500);

absl::Status Stopping() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

Fleet::Fleet(Loop& loop, const SupervisorOptions& options, int store_lock,
             std::shared_ptr<const KernelFiles> files, Callbacks callbacks)
    : loop_(loop),
      options_(options),
      store_lock_(store_lock),
      callbacks_(std::move(callbacks)),
      ticker_(loop),
      files_(std::move(files)),
      slots_(options.min_kernels),
      wanted_(options.min_kernels),
      next_incarnation_(FirstIncarnation()) {
  plan_.mutable_plan()->mutable_owners()->Resize(kPartitionCount, 0);
  ticker_.Start(absl::ZeroDuration(), [this] { Tick(); });
}

uint64_t Fleet::FirstIncarnation() {
  return absl::Uniform<uint64_t>(absl::BitGen(), 1, uint64_t{1} << 31) << 32 | 1;
}

void Fleet::Scale(uint32_t kernels, Done done) {
  if (stopping_) return done(Stopping());
  if (kernels != wanted_) {
    Tell(scale_waiters_, absl::FailedPreconditionError("another request has changed the number"));
  }
  if (scale_waiters_.size() >= kMaxWaiters) {
    return done(absl::ResourceExhaustedError("too many requests to scale are waiting"));
  }
  wanted_ = kernels;
  slots_.resize(std::max<size_t>(slots_.size(), kernels));
  scale_waiters_.push_back(std::move(done));
  Reconcile();
}

void Fleet::Reload(std::shared_ptr<const KernelFiles> files, Done done) {
  if (stopping_) return done(Stopping());
  reload_files_ = std::move(files);
  for (auto& [id, kernel] : kernels_) kernel.stale = true;
  // The reload may be the cure for what keeps a slot down.
  for (Slot& slot : slots_) slot.start_at_ns = 0;
  reload_waiters_.push_back(std::move(done));
  Reconcile();
}

void Fleet::Stop() {
  stopping_ = true;
  wanted_ = 0;
  plan_outdated_ = true;
  Tell(scale_waiters_, Stopping());
  Tell(reload_waiters_, Stopping());
  EmptySurplusSlots();
  for (auto& [id, kernel] : kernels_) {
    kernel.process->KillAfter(options_.drain + kTimeToFlush, "because --drain ran out");
  }
  Reconcile();
}

void Fleet::KillAll() {
  for (auto& [id, kernel] : kernels_) kernel.process->Kill("to stop at once");
}

void Fleet::SetSecrets(const internal::Secrets& secrets) {
  *secrets_.mutable_secrets() = secrets;
  for (auto& [id, kernel] : kernels_) kernel.secrets_outdated = true;
  SendSecrets();
}

bool Fleet::HandOver(const Fd& socket) {
  if ((!started_ && placed_slots_.empty()) || InOutage()) return false;
  // So that a health check on this connection gets no outdated answer.
  UpdateHealth();
  internal::ToKernel message;
  message.mutable_connection();
  for (const bool blocked : {false, true}) {
    for (uint32_t tries = 0; tries < wanted_; ++tries) {
      const Slot& slot = slots_[next_slot_to_connect_++ % wanted_];
      if (!slot.usable() || IsBlocked(*slot.serving) != blocked) continue;
      // A copy, since a send that fails closes what it was given.
      Fd copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
      if (copy.valid() && slot.serving->process->Send(message, std::move(copy))) return true;
    }
  }
  return false;
}

void Fleet::Answer(uint64_t incarnation, const internal::AdminAnswer& answer) {
  const auto kernel = kernels_.find(incarnation);
  if (kernel == kernels_.end()) return;
  --kernel->second.open_calls;
  internal::ToKernel message;
  *message.mutable_admin_answer() = answer;
  kernel->second.process->Send(message);
}

bool Fleet::Steady() const {
  return Count(Stage::kServing) == wanted_ && placed_slots_.size() == wanted_ &&
         Count(Stage::kStarting) == 0 && AllSettled() &&
         (membership_ == nullptr || membership_->current());
}

std::vector<v1::Kernel> Fleet::Describe() const {
  std::vector<v1::Kernel> list(wanted_);
  for (uint32_t number = 0; number < wanted_; ++number) {
    const Slot& slot = slots_[number];
    v1::Kernel& entry = list[number];
    entry.set_id(number);
    entry.set_restarts(slot.restarts);
    entry.set_last_failure(slot.last_failure);
    if (slot.serving != nullptr) {
      const KernelProcess& process = *slot.serving->process;
      entry.set_status(IsBlocked(*slot.serving) ? v1::KERNEL_STATUS_BLOCKED
                                                : v1::KERNEL_STATUS_SERVING);
      entry.set_pid(process.pid());
      entry.set_partitions(process.stats().partitions.Get());
      entry.set_utilization(process.utilization());
      *entry.mutable_blocked() = google::protobuf::util::TimeUtil::NanosecondsToDuration(
          absl::ToInt64Nanoseconds(process.Blocked()));
    } else if (slot.starting != nullptr) {
      entry.set_status(v1::KERNEL_STATUS_STARTING);
      entry.set_pid(slot.starting->process->pid());
    } else {
      entry.set_status(v1::KERNEL_STATUS_DOWN);
    }
  }
  return list;
}

void Fleet::Tick() {
  ticker_.Start(absl::Nanoseconds(Vitals::kSampleEveryNs), [this] { Tick(); });
  for (auto& [id, kernel] : kernels_) {
    if (kernel.stage == Stage::kServing || kernel.stage == Stage::kRetiring) {
      kernel.process->Examine(options_.kill_after);
    }
  }
  stalls_.WriteLines(MonotonicNs());
  Reconcile();
}

void Fleet::Reconcile() {
  SendSecrets();
  EmptySurplusSlots();
  FillSlots();
  UpdatePlan();
  SendPlan();
  DismissRetired();
  AdvanceReload();
  metrics_.SetKernels(Count(Stage::kServing));
  AnswerWaiters();
  UpdateHealth();
  // That may have ended an outage, and no request should be refused once the node is ready.
  if (!plan_.plan().outage().empty()) UpdatePlan();
}

void Fleet::SendSecrets() {
  for (auto& [id, kernel] : kernels_) {
    if (kernel.secrets_outdated) kernel.secrets_outdated = !kernel.process->Send(secrets_);
  }
}

void Fleet::EmptySurplusSlots() {
  for (Slot& slot : std::span(slots_).subspan(wanted_)) {
    if (slot.serving != nullptr) Retire(*slot.serving);
    if (slot.starting != nullptr) {
      SetStage(*slot.starting, Stage::kExiting);
      slot.starting->process->Kill("because it is no longer needed");
    }
    slot = {.restarts = slot.restarts};
  }
}

void Fleet::FillSlots() {
  if (store_is_away()) return;
  // The first kernel goes alone: it creates the store, or finds what is wrong with it.
  const size_t at_once = started_ || slots_[0].has_served ? kMaxStartingAtOnce : 1;
  for (uint32_t number = 0; number < wanted_; ++number) {
    const Slot& slot = slots_[number];
    if (slot.serving == nullptr && slot.starting == nullptr && slot.start_at_ns <= loop_.NowNs() &&
        Count(Stage::kStarting) < at_once) {
      StartKernel(number);
    }
  }
}

void Fleet::AdvanceReload() {
  if (reload_waiters_.empty()) reload_files_.reset();
  if (reload_waiters_.empty() || store_is_away() || Count(Stage::kStarting) > 0 ||
      Count(Stage::kExiting) >= wanted_ + kMaxExtraExiting) {
    return;
  }
  // One at a time: the last one replaced must have handed over.
  for (const auto& [id, kernel] : kernels_) {
    if (kernel.stage == Stage::kRetiring && !kernel.settled()) return;
  }
  for (uint32_t number = 0; number < wanted_; ++number) {
    const Incarnation* kernel = slots_[number].serving;
    if (kernel != nullptr && kernel->stale) return StartKernel(number);
  }
}

void Fleet::DismissRetired() {
  // A kernel that is done may have clients who wait for a job on one that is not.
  if (stopping_ && !AllSettled()) {
    return;
  }
  const absl::Duration grace = stopping_ ? kLastCallsAtShutdown : options_.drain;
  for (auto& [id, kernel] : kernels_) {
    if (kernel.stage == Stage::kRetiring && kernel.settled()) {
      if (kernel.open_calls > 0) {
        kernel.process->KillAfter(absl::InfiniteDuration(), "");
        continue;
      }
      internal::ToKernel message;
      message.mutable_exit()->set_grace_ns(absl::ToInt64Nanoseconds(grace));
      kernel.process->Send(message);
      kernel.process->KillAfter(grace + kTimeToExit, "because it did not exit");
      SetStage(kernel, Stage::kExiting);
    }
    // This cuts short those that a reload had sent away with more time.
    if (stopping_) kernel.process->KillWithin(grace + kTimeToExit, "to finish the shutdown");
  }
}

void Fleet::AnswerWaiters() {
  if (stopping_) {
    if (!kernels_.empty()) return;
    if (membership_ == nullptr) return callbacks_.on_stopped();
    return membership_->Leave([this] { callbacks_.on_stopped(); });
  }
  if (!Steady()) return;
  if (!std::exchange(started_, true)) {
    callbacks_.on_started(absl::OkStatus());
    callbacks_.on_capacity();
  }
  Tell(scale_waiters_, absl::OkStatus());
  const auto is_stale = [](const Slot& slot) { return slot.serving && slot.serving->stale; };
  if (std::ranges::none_of(slots_, is_stale)) Tell(reload_waiters_, absl::OkStatus());
}

void Fleet::Retire(Incarnation& kernel) {
  SetStage(kernel, Stage::kRetiring);
  kernel.process->KillWithin(kTimeToHandOver, "because it did not give up its partitions");
}

void Fleet::SetStage(Incarnation& kernel, Stage stage) {
  kernel.stage = stage;
  kernel.stage_began_ns = loop_.NowNs();
}

size_t Fleet::Count(Stage stage) const {
  return std::ranges::count(kernels_, stage, [](const auto& entry) { return entry.second.stage; });
}

bool Fleet::AllSettled() const {
  return std::ranges::all_of(kernels_, [](const auto& entry) { return entry.second.settled(); });
}

bool Fleet::IsBlocked(const Incarnation& kernel) const {
  return kernel.process->Blocked() > absl::Nanoseconds(options_.kernel.stall_after_ns());
}

void Fleet::Tell(std::vector<Done>& waiters, const absl::Status& outcome) {
  for (Done& done : std::exchange(waiters, {})) done(outcome);
}

}  // namespace gyre
