// `gyre top`: a node's loops, kinds and stalls, live in a terminal.
#pragma once

#include "absl/status/status.h"
#include "tools/gyre/commands/commands.h"

namespace gyre {

// Runs until the user quits, and then ends the process. It returns if it cannot start, or after
// printing once where there is no terminal.
absl::Status TopCommand(const ClientOptions& client);

}  // namespace gyre
