// Gathers the handlers that a kernel runs itself. Call it before the loop starts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "services/sdk/job.h"

namespace gyre {

// Returns the built-in handlers, those `linked` into the binary, and those of the plugins at
// `plugin_paths`, whose copies are the descriptors from `first_copy` on. An error says which of the
// user's is at fault, and what to do.
absl::StatusOr<std::vector<Handler>> GatherHandlers(std::vector<Handler> builtins,
                                                    std::vector<Handler> linked,
                                                    std::span<const std::string> plugin_paths,
                                                    int first_copy);

}  // namespace gyre
