#include "services/supervisor/cluster/planner.h"

#include <algorithm>
#include <map>
#include <vector>

namespace gyre {

Placement Rebalance(Placement placement, const std::set<uint64_t>& slots) {
  if (slots.empty()) return {};
  std::map<uint64_t, size_t> held;
  for (const std::optional<uint64_t>& slot : placement) {
    if (slot) ++held[*slot];
  }
  // What does not divide evenly stays with those who have most.
  std::vector<uint64_t> fullest_first(slots.begin(), slots.end());
  std::ranges::stable_sort(fullest_first, std::greater(),
                           [&](uint64_t slot) { return held[slot]; });
  std::map<uint64_t, size_t> room;
  for (size_t i = 0; i < slots.size(); ++i) {
    room[fullest_first[i]] =
        kPartitionCount / slots.size() + (i < kPartitionCount % slots.size() ? 1 : 0);
  }

  for (std::optional<uint64_t>& slot : placement) {
    if (slot && room[*slot] > 0) {
      --room[*slot];
    } else {
      slot.reset();
    }
  }
  auto taker = room.begin();
  for (std::optional<uint64_t>& slot : placement) {
    if (slot) continue;
    while (taker->second == 0) ++taker;
    --taker->second;
    slot = taker->first;
  }
  return placement;
}

Placement PlacementOf(const internal::PartitionAssignment& assignment) {
  Placement placement;
  for (int i = 0; i < std::min<int>(assignment.slots_size(), kPartitionCount); ++i) {
    if (assignment.slots(i) != 0) placement[i] = assignment.slots(i);
  }
  return placement;
}

internal::PartitionAssignment PlanCluster(const internal::ClusterView& view) {
  std::set<uint64_t> slots;
  for (const internal::NodeReport& node : view.nodes()) {
    for (const internal::PlacedSlot& slot : node.slots()) {
      slots.insert(SlotId(node.id(), slot.slot()));
    }
  }
  internal::PartitionAssignment assignment;
  for (const std::optional<uint64_t>& slot : Rebalance(PlacementOf(view.assignment()), slots)) {
    assignment.add_slots(slot.value_or(0));
  }
  return assignment;
}

}  // namespace gyre
