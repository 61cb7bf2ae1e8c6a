// Gives kernels what the supervisor has for them: the plan, the secrets, the node's readiness and
// connections. A kernel whose channel is full gets the latest of the first three at a later call.
#pragma once

#include <cstdint>

#include "gyre/internal/control.pb.h"
#include "kernel/fd.h"
#include "services/supervisor/fleet/plan_maker.h"

namespace gyre {

// The fleet owns it. Used on the main thread's loop. Its arguments must outlive it.
class KernelFeed {
 public:
  KernelFeed(SlotTable& table, const NodeHealth& health, const PlanMaker& plans)
      : table_(table), health_(health), plans_(plans) {}

  // For the kernels that run, and those to come.
  void SetSecrets(const internal::Secrets& secrets);
  const internal::Secrets& secrets() const { return secrets_.secrets(); }

  // Each sends only to the kernels that are behind.
  void SendSecrets();
  void SendPlan();
  void SendReadiness();
  // Has the clients of a kernel that stays blocked move to one that is not.
  void MoveClients();

  // Gives a copy of `socket` to the next healthy kernel or, failing that, to a blocked one, which
  // can still answer Admin calls. Returns false if no kernel took it, as in an outage.
  bool HandOver(const Fd& socket);
  // Gives a link from another node to the kernel that it is meant for, if that is still there.
  void HandOverLink(uint64_t incarnation, Fd socket);

 private:
  SlotTable& table_;
  const NodeHealth& health_;
  const PlanMaker& plans_;
  internal::ToKernel secrets_;
  uint32_t next_slot_ = 0;
};

}  // namespace gyre
