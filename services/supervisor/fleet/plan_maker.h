// Keeps the plan that a node's kernels follow: who should own each partition, and who is alive.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <set>

#include "gyre/internal/control.pb.h"
#include "services/supervisor/cluster/planner.h"
#include "services/supervisor/fleet/node_health.h"

namespace gyre {

// The fleet owns it. Used on the main thread's loop. Its arguments must outlive it.
class PlanMaker {
 public:
  PlanMaker(SlotTable& table, ClusterNode& node, const NodeHealth& health, absl::Duration drain);

  // Brings the plan, and the node's report to its cluster, up to date. True if the plan is new.
  bool Update();
  // Something has changed that Update does not see for itself, as it does owners and outages.
  void Invalidate() { outdated_ = true; }
  void OnDeath(const KernelEntry& kernel, const internal::Death& death, bool clean);

  const internal::Plan& plan() const { return plan_; }
  // The slots that are to have a share of the partitions.
  const std::set<uint32_t>& placed() const { return placed_; }

 private:
  using Owners = std::array<uint64_t, kPartitionCount>;

  std::set<uint32_t> SlotsToPlace() const;
  void Place();
  internal::NodeReport MakeReport() const;
  Owners FindOwners() const;
  void Rewrite(const Owners& owners);

  SlotTable& table_;
  ClusterNode& node_;
  const NodeHealth& health_;
  const absl::Duration drain_;

  std::set<uint32_t> placed_;
  Placement placement_;
  std::deque<internal::Death> deaths_;
  internal::Plan plan_;
  bool outdated_ = false;
};

}  // namespace gyre
