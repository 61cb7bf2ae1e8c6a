// Says whether a node can serve, and why not. It reads the slots and shared memory and changes
// nothing, so it answers while the kernels are blocked.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "gyre/v1/admin.pb.h"
#include "services/supervisor/cluster/cluster_node.h"
#include "services/supervisor/slots/slot_table.h"

namespace gyre {

// Why a node cannot accept jobs. Both parts are empty if it can.
struct Unreadiness {
  std::string ToString() const { return detail.empty() ? summary : summary + ": " + detail; }

  std::string summary;
  std::string detail;
};

// The fleet owns it. Used on the main thread's loop. Its arguments must outlive it.
class NodeHealth {
 public:
  NodeHealth(const SlotTable& table, const ClusterNode& node, absl::Duration stall_after)
      : table_(table), node_(node), stall_after_(stall_after) {}

  // Whether jobs can be accepted.
  bool ready() const;
  Unreadiness WhyNotReady() const;
  // Whether no kernel can serve and none is to be expected soon, so that nobody should wait.
  bool InOutage() const;
  bool IsBlocked(const KernelEntry& kernel) const {
    return kernel.process->Blocked() > stall_after_;
  }
  // One for each slot.
  std::vector<v1::Kernel> Describe() const;

 private:
  const SlotTable& table_;
  const ClusterNode& node_;
  const absl::Duration stall_after_;
};

}  // namespace gyre
