#include "services/supervisor/fleet/fleet.h"

#include <functional>
#include <utility>

#include "services/common/log.h"
#include "services/common/node.h"
#include "services/supervisor/slots/shutdown.h"

namespace gyre {
namespace {

constexpr size_t kMaxStartingAtOnce = 8;
constexpr size_t kMaxWaiters = 64;

absl::Status Stopping() { return absl::UnavailableError("the server is shutting down"); }

void Tell(std::vector<Fleet::Done>& waiters, const absl::Status& outcome) {
  for (Fleet::Done& done : std::exchange(waiters, {})) done(outcome);
}

}  // namespace

Fleet::Fleet(Loop& loop, const SupervisorOptions& options, int store_lock, Rollout::Files files,
             Callbacks callbacks)
    : loop_(loop),
      options_(options),
      callbacks_(std::move(callbacks)),
      ticker_(loop),
      table_(loop, options.min_kernels),
      monitor_(loop, table_, metrics_, store_lock,
               {.on_ready = std::bind_front(&Fleet::OnReady, this),
                .on_settled = [this] { Reconcile(); },
                .on_admin_call = std::move(callbacks_.on_admin_call),
                .on_death = std::bind_front(&Fleet::OnDeath, this)}),
      restarts_(table_, metrics_),
      rollout_(table_, std::move(files)),
      health_(table_, node_, absl::Nanoseconds(options.kernel.stall_after_ns())),
      plans_(table_, node_, health_, options.drain),
      feed_(table_, health_, plans_) {
  ticker_.Start(absl::ZeroDuration(), [this] { Tick(); });
}

void Fleet::JoinCluster(std::string address) {
  node_.Join(loop_, options_.kernel.store(), options_.lease, std::move(address),
             {.on_renewed = std::bind_front(&Fleet::OnRenewed, this),
              .on_lapsed = [this] { OnLapsed(); },
              .on_refused =
                  [this](const absl::Status& why) {
                    GiveUp(restarts_.OnStartFailed(0, std::string(why.message())));
                  }});
}

void Fleet::Scale(uint32_t kernels, Done done) {
  if (stopping()) return done(Stopping());
  if (kernels != table_.size()) {
    Tell(scale_waiters_, absl::FailedPreconditionError("another request has changed the number"));
  }
  if (scale_waiters_.size() >= kMaxWaiters) {
    return done(absl::ResourceExhaustedError("too many requests to scale are waiting"));
  }
  table_.Resize(kernels);
  scale_waiters_.push_back(std::move(done));
  Reconcile();
}

void Fleet::Reload(Rollout::Files files, Done done) {
  if (stopping()) return done(Stopping());
  rollout_.Begin(std::move(files));
  reload_waiters_.push_back(std::move(done));
  Reconcile();
}

void Fleet::Stop() {
  Tell(scale_waiters_, Stopping());
  EndReload(Stopping());
  BeginShutdown(table_, options_.drain);
  plans_.Invalidate();
  Reconcile();
}

void Fleet::KillAll() {
  for (auto& [id, kernel] : table_.kernels()) kernel.process->Kill("to stop at once");
}

void Fleet::SetClockOffset(absl::Duration offset) {
  clock_offset_us_ = absl::ToInt64Microseconds(offset);
  ShareClock();
}

bool Fleet::Steady() const {
  return table_.Count(KernelStage::kServing) == table_.size() &&
         plans_.placed().size() == table_.size() && table_.Count(KernelStage::kStarting) == 0 &&
         table_.AllSettled() && node_.current();
}

void Fleet::Tick() {
  ticker_.Start(absl::Nanoseconds(Vitals::kSampleEveryNs), [this] { Tick(); });
  monitor_.Examine(options_.kill_after);
  feed_.MoveClients();
  Reconcile();
}

void Fleet::Reconcile() {
  feed_.SendSecrets();
  if (!node_.store_is_away()) FillSlots();
  UpdatePlan();
  feed_.SendPlan();
  DismissRetired(table_, options_.drain);
  if (const auto slot = rollout_.NextSlot(); slot && !node_.store_is_away()) StartKernel(*slot);
  metrics_.SetKernels(table_.Count(KernelStage::kServing));
  AnswerWaiters();
  NoteRecoveries();
  feed_.SendReadiness();
  // That may have ended an outage, and no request should be refused once the node is ready.
  if (!plans_.plan().outage().empty()) UpdatePlan();
}

void Fleet::FillSlots() {
  // The first kernel goes alone: it creates the store, or finds what is wrong with it.
  const size_t at_once = table_.started() || table_[0].has_served ? kMaxStartingAtOnce : 1;
  for (uint32_t number = 0; number < table_.size(); ++number) {
    const KernelSlot& slot = table_[number];
    if (slot.serving == nullptr && slot.starting == nullptr && slot.start_at_ns <= loop_.NowNs() &&
        table_.Count(KernelStage::kStarting) < at_once) {
      StartKernel(number);
    }
  }
}

void Fleet::StartKernel(uint32_t slot) {
  internal::KernelConfig config = options_.kernel;
  config.set_incarnation(node_.NewIncarnation());
  config.set_slot(slot);
  if (node_.shared()) config.set_store(node_.membership()->url());
  *config.mutable_secrets() = secrets();
  const absl::Status started = monitor_.Start(config, rollout_.files());
  if (!started.ok()) return GiveUp(restarts_.OnStartFailed(slot, std::string(started.message())));
  if (node_.shared()) ShareLease();
  // In time, since a kernel dates nothing before it has had a plan.
  ShareClock();
}

void Fleet::UpdatePlan() {
  if (plans_.Update()) callbacks_.on_plan(plans_.plan());
}

void Fleet::AnswerWaiters() {
  if (stopping() && table_.kernels().empty()) node_.Leave([this] { callbacks_.on_stopped(); });
  if (stopping() || !Steady()) return;
  if (!table_.started()) {
    table_.SetStarted();
    callbacks_.on_started(absl::OkStatus());
    callbacks_.on_capacity();
  }
  Tell(scale_waiters_, absl::OkStatus());
  if (rollout_.AllReplaced()) EndReload(absl::OkStatus());
}

// To say Ready is not enough: on a full disk, a kernel may fail only as it takes its partitions.
void Fleet::NoteRecoveries() {
  if (!node_.current()) return;
  for (const uint32_t number : plans_.placed()) {
    KernelSlot& slot = table_[number];
    if (slot.serving != nullptr && slot.serving->settled()) slot.failing = false;
  }
}

void Fleet::ShareLease() {
  for (auto& [id, kernel] : table_.kernels()) {
    // A kernel from before a lapse must stay silent until it is dead.
    if (NodeOf(id) != node_.id()) continue;
    kernel.process->SetLease(node_.membership()->lease_until_ns());
  }
}

void Fleet::ShareClock() {
  for (auto& [id, kernel] : table_.kernels()) kernel.process->SetClockOffset(clock_offset_us_);
}

void Fleet::OnReady(KernelEntry& kernel, const std::string& address) {
  restarts_.OnReady(kernel);
  rollout_.OnReady(kernel);
  table_.Promote(kernel, address);
  if (table_.started()) {
    LogInfo("a kernel is up", {{"kernel", kernel.slot}, {"pid", kernel.process->pid()}});
  }
  plans_.Invalidate();
  Reconcile();
  callbacks_.on_capacity();
}

void Fleet::OnDeath(const KernelEntry& kernel, const Verdict& verdict, bool clean) {
  plans_.OnDeath(kernel, verdict.death, clean);
  GiveUp(restarts_.OnDeath(kernel, verdict, clean, node_.shared()));
  Reconcile();
}

void Fleet::OnRenewed(const internal::ClusterView* news, bool reconnected) {
  ShareLease();
  if (reconnected) restarts_.ResetBackoffs();
  if (news != nullptr) plans_.Invalidate();
  Reconcile();
}

void Fleet::OnLapsed() {
  restarts_.OnLeaseLost();
  plans_.Invalidate();
  Reconcile();
}

void Fleet::GiveUp(const Setback& setback) {
  if (!setback.reload.ok()) EndReload(setback.reload);
  if (!setback.scale.ok()) Tell(scale_waiters_, setback.scale);
  if (setback.start.ok()) return;
  callbacks_.on_started(setback.start);
  Stop();
}

void Fleet::EndReload(const absl::Status& outcome) {
  rollout_.End();
  Tell(reload_waiters_, outcome);
}

}  // namespace gyre
