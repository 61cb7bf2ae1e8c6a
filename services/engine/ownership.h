// Brings the partitions that a kernel owns in line with its supervisor's plan.
//
// The plan only says who should own what. The store decides who does: a partition is free once its
// owner has stopped its jobs, flushed, folded and released it, or is dead and has had its journal
// folded. So kernels may learn of a plan at different times, and no partition has two owners.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "gyre/internal/control.pb.h"
#include "kernel/task.h"
#include "services/engine/engine.h"
#include "services/store/store.h"

namespace gyre {

// Used on the loop's thread. The store and the engine must outlive it.
class Ownership {
 public:
  // `on_settled` gets the version of a plan once the kernel owns exactly what that gives it.
  Ownership(Loop& loop, uint64_t incarnation, Store& store, Engine& engine,
            absl::AnyInvocable<void(uint64_t)> on_settled);

  void SetPlan(std::shared_ptr<const internal::Plan> plan);

 private:
  bool Wants(Partition partition) const;
  Task<> Follow();
  // Each does what can be done now, and returns whether nothing is left.
  Task<bool> GiveUp();
  Task<bool> TakeOver();

  Loop& loop_;
  const uint64_t incarnation_;
  Store& store_;
  Engine& engine_;
  absl::AnyInvocable<void(uint64_t)> on_settled_;
  std::shared_ptr<const internal::Plan> plan_;
  // When each partition that is being given up was paused; 0 for the others.
  std::array<int64_t, kPartitionCount> paused_ns_{};
  Task<> follower_;
};

}  // namespace gyre
