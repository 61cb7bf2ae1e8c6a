// Sets the number of kernels: from the load, until an operator names a number.
#pragma once

#include <cstdint>

#include "kernel/timer.h"
#include "services/supervisor/fleet/fleet.h"
#include "services/supervisor/scaling/autoscaler.h"

namespace gyre {

// The supervisor owns it. Used on the main thread's loop. `fleet` must outlive it.
class Scaler {
 public:
  // It follows the load only if the options give a range.
  Scaler(Loop& loop, Fleet& fleet, const SupervisorOptions& options);

  void Scale(uint32_t kernels, Fleet::Done done);

 private:
  void Autoscale();

  Fleet& fleet_;
  Autoscaler autoscaler_;
  Timer timer_;
};

}  // namespace gyre
