#include "services/supervisor/fleet/plan_maker.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace gyre {
namespace {

// How long running jobs hold up a partition that is changing hands.
constexpr absl::Duration kHandoverGrace = absl::Seconds(2);
// The same when the node stops and others go on, whose requests wait 10 s for an owner.
constexpr absl::Duration kLeavingGrace = absl::Seconds(5);
constexpr int64_t kWaitForNewcomersNs = 2'000'000'000;
constexpr size_t kMaxDeathsKept = 64;

}  // namespace

PlanMaker::PlanMaker(SlotTable& table, ClusterNode& node, const NodeHealth& health,
                     absl::Duration drain)
    : table_(table), node_(node), health_(health), drain_(drain) {
  plan_.mutable_owners()->Resize(kPartitionCount, 0);
}

bool PlanMaker::Update() {
  Place();
  const Owners owners = FindOwners();
  // If only this node's kernels are failing, the other nodes' will take the partitions.
  const bool no_owners = health_.InOutage() && (node_.store_is_away() || !node_.HasOtherSlots());
  const std::string outage = no_owners ? health_.WhyNotReady().ToString() : "";
  outdated_ |= outage != plan_.outage() || !std::ranges::equal(owners, plan_.owners());
  for (const internal::Member& member : plan_.members()) {
    const KernelEntry* kernel = table_.Find(member.incarnation());
    outdated_ |= kernel != nullptr && health_.IsBlocked(*kernel) != member.blocked();
  }
  if (!std::exchange(outdated_, false)) return false;
  Rewrite(owners);
  plan_.set_outage(outage);
  return true;
}

void PlanMaker::OnDeath(const KernelEntry& kernel, const internal::Death& death, bool clean) {
  // Even with no suspects: that clears the jobs whose starts it had recorded.
  if (death.suspects_size() > 0 || (!clean && kernel.was_ready())) {
    deaths_.emplace_back(death).set_incarnation(kernel.id);
    if (deaths_.size() > kMaxDeathsKept) deaths_.pop_front();
  }
  Invalidate();
}

std::set<uint32_t> PlanMaker::SlotsToPlace() const {
  const int64_t now_ns = table_.NowNs();
  std::set<uint32_t> slots;
  std::set<uint32_t> newcomers;
  bool more_coming = false;
  for (uint32_t number = 0; number < table_.size(); ++number) {
    const KernelSlot& slot = table_[number];
    if (placed_.contains(number)) {
      if (slot.serving != nullptr || now_ns < slot.reserved_until_ns) slots.insert(number);
    } else if (slot.serving != nullptr) {
      newcomers.insert(number);
    } else if (slot.starting != nullptr) {
      more_coming |=
          !table_.started() || now_ns - slot.starting->stage_began_ns < kWaitForNewcomersNs;
    }
  }
  // Kernels that start together join together, or some partitions would move once for each.
  if (!more_coming || (table_.started() && slots.empty())) slots.merge(newcomers);
  return slots;
}

void PlanMaker::Place() {
  const std::set<uint32_t> before = std::exchange(placed_, SlotsToPlace());
  if (node_.shared()) {
    node_.Report(MakeReport());
    placement_ = PlacementOf(node_.view().assignment());
  } else if (placed_ != before) {
    std::set<uint64_t> slots;
    for (const uint32_t number : placed_) slots.insert(SlotId(node_.id(), number));
    placement_ = Rebalance(placement_, slots);
  }
}

internal::NodeReport PlanMaker::MakeReport() const {
  internal::NodeReport report;
  for (const auto& [id, kernel] : table_.kernels()) {
    report.add_living(id);
    if (kernel.was_ready()) report.add_ready(id);
  }
  for (const uint32_t number : placed_) {
    internal::PlacedSlot& slot = *report.add_slots();
    slot.set_slot(number);
    if (const KernelEntry* kernel = table_[number].serving) slot.set_incarnation(kernel->id);
  }
  report.mutable_deaths()->Assign(deaths_.begin(), deaths_.end());
  report.set_stopping(table_.stopping());
  return report;
}

PlanMaker::Owners PlanMaker::FindOwners() const {
  std::map<uint64_t, uint64_t> serving;
  for (const internal::NodeReport& other : node_.view().nodes()) {
    // What this node knows of itself is newer than what it last reported.
    if (other.id() == node_.id()) continue;
    for (const internal::PlacedSlot& slot : other.slots()) {
      serving[SlotId(other.id(), slot.slot())] = slot.incarnation();
    }
  }
  for (const uint32_t number : placed_) {
    const KernelEntry* kernel = table_[number].serving;
    if (kernel != nullptr) serving[SlotId(node_.id(), number)] = kernel->id;
  }
  Owners owners{};
  std::ranges::transform(placement_, owners.begin(), [&serving](std::optional<uint64_t> slot) {
    return slot ? serving[*slot] : 0;
  });
  return owners;
}

void PlanMaker::Rewrite(const Owners& owners) {
  plan_.set_version(plan_.version() + 1);
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (owners[partition] == plan_.owners(partition)) continue;
    for (const uint64_t id : {owners[partition], plan_.owners(partition)}) {
      if (KernelEntry* kernel = table_.Find(id)) kernel->changed_version = plan_.version();
    }
    plan_.set_owners(partition, owners[partition]);
  }
  plan_.clear_members();
  for (const auto& [id, kernel] : table_.kernels()) {
    internal::Member& member = *plan_.add_members();
    member.set_incarnation(id);
    member.set_address(kernel.address);
    member.set_blocked(health_.IsBlocked(kernel));
  }
  plan_.set_next_incarnation(node_.next_incarnation());
  plan_.mutable_deaths()->Assign(deaths_.begin(), deaths_.end());
  node_.AddOtherNodes(plan_);
  plan_.set_stopping(table_.stopping() && !node_.HasOtherSlots());
  const absl::Duration grace = plan_.stopping()    ? drain_
                               : table_.stopping() ? std::min(drain_, kLeavingGrace)
                                                   : kHandoverGrace;
  plan_.set_grace_ns(absl::ToInt64Nanoseconds(grace));
}

}  // namespace gyre
