// What happens by the wall clock: jobs fall due or miss their deadlines, and failed and cancelled
// ones expire. Kinds take turns, so a flood of one that falls due does not make another late.
#pragma once

#include <vector>

#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"

namespace gyre {

class Alarms final : private Runnable {
 public:
  Alarms(Context& context, WorkingSet& jobs, Lifecycle& lifecycle);

  // Has it look again at the kind's timed queue, and at all the others, the ended and the expiring
  // queue.
  void Wake(Kind* kind = nullptr);
  // Whether a job that was to fall due or expire by then may still be in its queue.
  bool HasDue(uint64_t by_us);

 private:
  void Run() override;
  // Each returns whether it stopped at `limit`.
  bool PromoteDue(Kind& kind, size_t limit);
  bool FailOverdue(size_t limit);
  bool Expire(size_t limit);
  // Failed and cancelled jobs that ended by the result have expired at `now_us`.
  uint64_t ExpiredUs(uint64_t now_us) const;

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  std::vector<Kind*> kinds_;  // Those with timed jobs.
  Timer timer_;
};

}  // namespace gyre
