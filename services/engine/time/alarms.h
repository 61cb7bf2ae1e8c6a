// What happens by the wall clock: jobs fall due, and failed and cancelled ones expire.
#pragma once

#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"

namespace gyre {

// The wall clock can step, so nothing that waits for it sleeps longer than this.
inline constexpr absl::Duration kCheckWallClockEvery = absl::Seconds(1);

class Alarms final : private Runnable {
 public:
  Alarms(Context& context, WorkingSet& jobs, Lifecycle& lifecycle);

  // Has it look at the timed and the ended line again.
  void Wake() { context_.loop.SetImmediate(*this); }

 private:
  void Run() override;

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  Timer timer_;
};

}  // namespace gyre
