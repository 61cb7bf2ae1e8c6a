// Where the settings of `gyre serve` come from when they are not flags.
#pragma once

#include "absl/status/statusor.h"
#include "tools/gyre/serve/settings.h"

namespace gyre {

// Adds to `flags` what the GYRE_* variables say, and then what the config file does. Whatever is
// there first stays. An empty variable counts as unset; an unknown key in the file is an error.
absl::StatusOr<Given> AddEnvironmentAndFile(GivenSettings flags);

}  // namespace gyre
