// Brings the partitions that a kernel owns in line with its supervisor's plan.
//
// The plan only says who should own what. The store decides who does: a partition is free once its
// owner has stopped its jobs, flushed, checkpointed and released it, or is dead and has had its
// journal checkpointed. So kernels may learn of a plan at different times, and no partition has two
// owners.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "gyre/internal/control.pb.h"
#include "kernel/task.h"
#include "services/engine/commit/context.h"
#include "services/engine/lifecycle/takeover.h"

namespace gyre {

// A part of the engine.
class Ownership {
 public:
  // The rest of the engine.
  class Holder {
   public:
    virtual ~Holder() = default;
    virtual bool Owns(Partition partition) const = 0;
    // Starts to serve a partition that the store has given to this incarnation. The image has the
    // jobs of those accusations that concern it.
    virtual void Adopt(PartitionImage image, const Takeover& takeover) = 0;
    // Starts no more of an owned partition's jobs. Returns whether none is running in this kernel.
    virtual bool Pause(Partition partition) = 0;
    // Stops serving an owned partition. It may be released once its changes are durable.
    virtual void Drop(Partition partition) = 0;
  };

  Ownership(Context& context, uint64_t incarnation, Holder& holder,
            absl::AnyInvocable<void(uint64_t)> on_settled);

  void SetPlan(std::shared_ptr<const internal::Plan> plan);

 private:
  bool Wants(Partition partition) const;
  Task<> Follow();
  // Each does what can be done now, and returns whether nothing is left.
  Task<bool> GiveUp();
  Task<bool> TakeOver();

  Context& context_;
  Loop& loop_ = context_.loop;
  const uint64_t incarnation_;
  Holder& holder_;
  absl::AnyInvocable<void(uint64_t)> on_settled_;
  std::shared_ptr<const internal::Plan> plan_;
  // When each partition that is being given up was paused; 0 for the others.
  std::array<int64_t, kPartitionCount> paused_ns_{};
  uint64_t cleared_up_ = 0;
  Task<> follower_;
};

}  // namespace gyre
