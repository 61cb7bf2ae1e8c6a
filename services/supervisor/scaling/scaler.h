// Sets the number of kernels: from the load, until an operator names a number.
#pragma once

#include <cstdint>

#include "kernel/timer.h"
#include "services/supervisor/fleet/fleet.h"
#include "services/supervisor/scaling/autoscaler.h"

namespace gyre {

// The supervisor owns it. Used on the main thread's loop. Its arguments must outlive it.
class Scaler {
 public:
  Scaler(Loop& loop, Fleet& fleet, const SupervisorOptions& options)
      : fleet_(fleet),
        options_(options),
        autoscaler_(options.min_kernels, options.max_kernels),
        timer_(loop) {}

  // Does nothing unless the options give a range.
  void FollowLoad();
  void Scale(uint32_t kernels, Fleet::Done done);

 private:
  void Autoscale();

  Fleet& fleet_;
  const SupervisorOptions& options_;
  Autoscaler autoscaler_;
  Timer timer_;
};

}  // namespace gyre
