#include "tests/simulation/cluster.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {
namespace {

constexpr int64_t kLeaseNs = 60 * kMs;
constexpr absl::Duration kLongestClockStep = absl::Hours(1);

}  // namespace

Cluster::Cluster(Disk& disk, std::vector<Handler> handlers, bool has_flow_control)
    : disk_(disk),
      world_(disk.world),
      handlers_(std::move(handlers)),
      clocks_may_stop_(world_.OneIn(2)),
      has_poison_(world_.OneIn(3)),
      has_flow_control_(has_flow_control) {
  plan_.set_shared(true);
  plan_.set_grace_ns(10 * kMs);
  plan_.mutable_owners()->Resize(kPartitionsInUse, 0);
}

Kernel* Cluster::Find(uint64_t id) const {
  const auto found = kernels_.find(id);
  return found == kernels_.end() ? nullptr : found->second.get();
}

Kernel* Cluster::Any() const {
  if (kernels_.empty()) return nullptr;
  return std::next(kernels_.begin(), world_.Below(std::ssize(kernels_)))->second.get();
}

void Cluster::Step() {
  world_.Advance(kMs / 2);
  if (world_.Fault(80) && !kernels_.empty()) Disturb();
  if (has_leaps_ && world_.Fault(250)) Leap();
  Supervise();
  for (const auto& [id, kernel] : kernels_) {
    latest_time_ = std::max(latest_time_, kernel->WallClock());
    turning_ = kernel.get();
    kernel->Turn();
    after_turn(*kernel);
  }
}

void Cluster::Kill(JobId job, Nature nature) {
  if (std::exchange(turning_->failed, true)) return;
  Trace(absl::StrCat("kernel ", turning_->id(), " is killed by job ", FormatJobId(job)));
  // One that has been taken for dead belongs to the node no more, and nobody reports its end.
  if (!leases_.contains(turning_->id())) return;
  if (nature == Nature::kKillsNode) {
    for (const auto& [id, kernel] : kernels_) kernel->failed = true;
    return;
  }
  internal::Death& death = *plan_.add_deaths();
  death.set_incarnation(turning_->id());
  death.set_reason("was killed");
  internal::Suspect& suspect = *death.add_suspects();
  suspect.set_job(job);
  suspect.set_guilty(nature == Nature::kCrashesKernel);
}

void Cluster::Disturb() {
  Kernel& victim = *Any();
  const auto note = [&victim](const char* what) {
    Trace(absl::StrCat("kernel ", victim.id(), what));
  };
  switch (world_.Below(12)) {
    case 0:
      note(" crashes");
      victim.failed = true;
      return;
    case 1:
    case 2:
      note(" is paused");
      victim.paused_until_ns = world_.now_ns() + world_.Below(3 * kLeaseNs);
      if (world_.OneIn(2)) Plan();
      return;
    case 3:
      note("'s clock steps");
      victim.clock_offset =
          leapt_ + (world_.OneIn(8) ? kLongestClockStep : absl::Milliseconds(100)) *
                       (world_.Below(201) - 100) / 100;
      return;
    case 4:
      wanted_ = 1 + world_.Below(3);
      return;
    case 5:
    case 6:
      return Move(static_cast<int>(world_.Below(kPartitionsInUse)));
    case 7:
      note("'s disk stalls");
      return victim.StallDisk(world_.Below(200 * kMs));
    case 8:
      note("'s supervisor is held up");
      victim.unrenewed_until_ns = world_.now_ns() + world_.Below(2 * kLeaseNs);
      return;
    default:
      note(" loses a link");
      return victim.CutLink();
  }
}

void Cluster::Move(int partition) {
  Trace("a partition is to move");
  if (world_.OneIn(3)) {
    world_.After(world_.Below(10 * kMs), [this, partition, owner = plan_.owners(partition)] {
      Trace("a partition is to move back");
      plan_.set_owners(partition, owner);
      Plan();
    });
  }
  plan_.set_owners(partition, 0);
  Plan();
}

void Cluster::Leap() {
  Trace("the clocks leap");
  leapt_ += absl::Minutes(1);
  for (const auto& [id, kernel] : kernels_) kernel->clock_offset += absl::Minutes(1);
}

void Cluster::Supervise() {
  const int64_t now_ns = world_.now_ns();
  std::erase_if(kernels_, [&](const auto& entry) {
    // One that has been taken for dead runs on for a while.
    const bool awake = now_ns >= entry.second->paused_until_ns;
    return entry.second->failed || (!leases_.contains(entry.first) && awake && world_.OneIn(200));
  });
  bool changed = false;
  if (leases_.size() < wanted_ && world_.OneIn(10)) {
    const uint64_t id = next_id_++;
    Trace(absl::StrCat("kernel ", id, " starts"));
    kernels_[id] = std::make_unique<Kernel>(disk_, kernels_, id, handlers_, has_expiry());
    kernels_[id]->clock_offset = world_.calm ? 2 * kLongestClockStep : leapt_;
    leases_[id] = now_ns + kLeaseNs;
    changed = true;
  }
  std::erase_if(leases_, [&](auto& entry) {
    const auto& [id, until_ns] = entry;
    // A supervisor reaps a dead kernel sooner than its lease would end.
    if (now_ns < until_ns + lenience_ns_ && (Find(id) != nullptr || !world_.OneIn(20)))
      return false;
    Trace(absl::StrCat("kernel ", id, " is taken for dead"));
    plan_.add_dead(id);
    dead_ns_[id] = now_ns;
    return changed = true;
  });
  for (auto& [id, until_ns] : leases_) {
    Kernel* const kernel = Find(id);
    if (kernel == nullptr ||
        now_ns < std::max(kernel->paused_until_ns, kernel->unrenewed_until_ns)) {
      continue;
    }
    changed |= std::ranges::any_of(plan_.members(), [id = id](const internal::Member& member) {
      return member.incarnation() == id && member.blocked();
    });
    until_ns = now_ns + kLeaseNs;
    kernel->lease_until_ns.Set(clocks_may_stop_ ? kNever : until_ns + kernel->uptime_ns());
  }
  if (changed) Plan();
}

void Cluster::Plan() {
  plan_.set_version(plan_.version() + 1);
  plan_.clear_members();
  for (const auto& [id, until_ns] : leases_) {
    internal::Member& member = *plan_.add_members();
    member.set_incarnation(id);
    member.set_blocked(Find(id) != nullptr && world_.now_ns() < Find(id)->paused_until_ns);
  }
  for (uint64_t& owner : *plan_.mutable_owners()) {
    if (leases_.contains(owner)) continue;
    owner =
        leases_.empty() ? 0 : std::next(leases_.begin(), world_.Below(std::ssize(leases_)))->first;
  }
  internal::Plan plan = plan_;
  plan.mutable_owners()->Resize(static_cast<int>(owned_partitions()), *plan_.owners().rbegin());
  for (const auto& [id, until_ns] : leases_) {
    if (Kernel* const kernel = Find(id)) kernel->SendPlan(plan);
  }
}

void Cluster::CalmDown() {
  Trace("the faults end");
  world_.calm = true;
  for (const auto& [id, kernel] : kernels_) kernel->clock_offset = 2 * kLongestClockStep;
}

void Cluster::CrashAll() {
  Trace("every kernel crashes");
  wanted_ = 1;
  kernels_.clear();
}

}  // namespace gyre::simulation
