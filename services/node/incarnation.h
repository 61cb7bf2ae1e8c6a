// The life of a kernel's process.
#pragma once

#include <vector>

#include "services/sdk/job.h"

namespace gyre {

// Serves until the supervisor says to exit, and returns the exit status. The process must have been
// started with the descriptors of descriptors.h, and have no other thread yet. `linked` are the
// handlers of the user's own binary.
int RunKernel(std::vector<Handler> linked);

}  // namespace gyre
