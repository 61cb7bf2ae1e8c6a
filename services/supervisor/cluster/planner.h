// Decides which slot should have which partition. Slots are named by SlotId.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>

#include "gyre/internal/cluster.pb.h"
#include "services/common/job_id.h"

namespace gyre {

constexpr uint64_t SlotId(uint32_t node, uint32_t slot) { return uint64_t{node} << 32 | slot; }

// For each partition, a slot.
using Placement = std::array<std::optional<uint64_t>, kPartitionCount>;

// Spreads the partitions evenly over `slots`, and moves no more of them than that takes.
Placement Rebalance(Placement placement, const std::set<uint64_t>& slots);

Placement PlacementOf(const internal::PartitionAssignment& assignment);

// The view's assignment, rebalanced over the slots of its nodes.
internal::PartitionAssignment PlanCluster(const internal::ClusterView& view);

}  // namespace gyre
