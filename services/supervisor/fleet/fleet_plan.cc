#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "services/supervisor/fleet/fleet.h"

namespace gyre {
namespace {

// How long running jobs hold up a partition that is changing hands.
constexpr absl::Duration kHandoverGrace = absl::Seconds(2);
// The same when the node stops and others go on, whose requests wait 10 s for an owner.
constexpr absl::Duration kLeavingGrace = absl::Seconds(5);
constexpr int64_t kWaitForNewcomersNs = 2'000'000'000;

}  // namespace

std::set<uint32_t> Fleet::SlotsToPlace() const {
  const int64_t now_ns = loop_.NowNs();
  std::set<uint32_t> slots;
  std::set<uint32_t> newcomers;
  bool more_coming = false;
  for (uint32_t number = 0; number < wanted_; ++number) {
    const Slot& slot = slots_[number];
    if (placed_slots_.contains(number)) {
      if (slot.serving != nullptr || now_ns < slot.reserved_until_ns) slots.insert(number);
    } else if (slot.serving != nullptr) {
      newcomers.insert(number);
    } else if (slot.starting != nullptr) {
      more_coming |= !started_ || now_ns - slot.starting->stage_began_ns < kWaitForNewcomersNs;
    }
  }
  // Kernels that start together join together, or some partitions would move once for each.
  if (!more_coming || (started_ && slots.empty())) slots.merge(newcomers);
  return slots;
}

std::array<uint64_t, kPartitionCount> Fleet::Owners() const {
  std::map<uint64_t, uint64_t> serving;
  for (const internal::NodeReport& other : view_.nodes()) {
    // What this node knows of itself is newer than what it last reported.
    if (other.id() == node()) continue;
    for (const internal::PlacedSlot& slot : other.slots()) {
      serving[SlotId(other.id(), slot.slot())] = slot.incarnation();
    }
  }
  for (const uint32_t slot : placed_slots_) {
    if (slots_[slot].serving != nullptr) serving[SlotId(node(), slot)] = slots_[slot].serving->id;
  }
  std::array<uint64_t, kPartitionCount> owners{};
  std::ranges::transform(placement_, owners.begin(), [&serving](std::optional<uint64_t> slot) {
    return slot ? serving[*slot] : 0;
  });
  return owners;
}

void Fleet::UpdatePlan() {
  const std::set<uint32_t> before = std::exchange(placed_slots_, SlotsToPlace());
  if (membership_ != nullptr) {
    membership_->Report(MakeReport());
  } else if (placed_slots_ != before) {
    std::set<uint64_t> slots;
    for (const uint32_t slot : placed_slots_) slots.insert(SlotId(node(), slot));
    placement_ = Rebalance(placement_, slots);
  }
  const std::array<uint64_t, kPartitionCount> owners = Owners();
  internal::Plan& plan = *plan_.mutable_plan();
  // If only this node's kernels are failing, the other nodes' will take the partitions.
  const bool no_owners_soon = InOutage() && (store_is_away() || !HasOtherSlots());
  const std::string outage = no_owners_soon ? WhyNotReady().ToString() : "";
  plan_outdated_ |= outage != plan.outage();
  if (!std::exchange(plan_outdated_, false) && std::ranges::equal(owners, plan.owners())) return;

  plan.set_version(plan.version() + 1);
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (owners[partition] == plan.owners(partition)) continue;
    for (const uint64_t id : {owners[partition], plan.owners(partition)}) {
      if (kernels_.contains(id)) kernels_.at(id).changed_version = plan.version();
    }
    plan.set_owners(partition, owners[partition]);
  }
  plan.clear_members();
  for (const auto& [id, kernel] : kernels_) {
    internal::Member& member = *plan.add_members();
    member.set_incarnation(id);
    member.set_address(kernel.address);
  }
  plan.set_next_incarnation(next_incarnation_);
  plan.mutable_deaths()->Assign(deaths_.begin(), deaths_.end());
  if (membership_ != nullptr) AddOtherNodes(plan);
  const bool last_to_stop = stopping_ && !HasOtherSlots();
  const absl::Duration grace = last_to_stop ? options_.drain
                               : stopping_  ? std::min(options_.drain, kLeavingGrace)
                                            : kHandoverGrace;
  plan.set_grace_ns(absl::ToInt64Nanoseconds(grace));
  plan.set_stopping(last_to_stop);
  plan.set_outage(outage);
  callbacks_.on_plan(plan);
}

void Fleet::SendPlan() {
  const uint64_t version = plan_.plan().version();
  for (auto& [id, kernel] : kernels_) {
    // One whose channel is full gets whichever plan is the latest once there is room.
    if (!kernel.address.empty() && kernel.sent_version < version && kernel.process->Send(plan_)) {
      kernel.sent_version = version;
    }
  }
}

}  // namespace gyre
