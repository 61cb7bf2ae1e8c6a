// `gyre verify`.
#pragma once

#include "absl/status/status.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace gyre {

// Parsing `app` then checks a store, if that was chosen, and sets `outcome`, which must live that
// long.
void AddVerifyCommand(CLI::App& app, absl::Status& outcome);

}  // namespace gyre
