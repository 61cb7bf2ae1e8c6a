// Loads plugins into a kernel's process, where they stay. Call it before the loop starts.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "services/sdk/job.h"

namespace gyre {

// Returns the handlers that a plugin lists. `copy` is a descriptor that CopyPlugin made, and must
// stay open. None of the plugin's code runs unless it was built for this binary. The error
// completes "the plugin PATH ...".
absl::StatusOr<std::vector<Handler>> LoadPlugin(int copy);

}  // namespace gyre
