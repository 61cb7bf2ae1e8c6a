// The flags and help of every command but `serve`, `help` and `completion`. What they do is in
// commands/, migrate/, top/, verify/ and work/.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace gyre {

// Parsing `app` then runs the chosen command and sets `outcome`, which must live that long.
// `work_command` is what followed the `--` of `gyre work` or `gyre step`.
void AddCommands(CLI::App& app, std::vector<std::string> work_command, absl::Status& outcome);

}  // namespace gyre
