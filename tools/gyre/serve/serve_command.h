// `gyre serve`.
#pragma once

#include "absl/status/status.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace gyre {

// Parsing `app` then runs the server, if that was chosen, and sets `outcome`, which must live that
// long.
void AddServeCommand(CLI::App& app, absl::Status& outcome);

}  // namespace gyre
