// `gyre work`: a worker that runs a command for each job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tools/gyre/commands/commands.h"

namespace gyre {

inline constexpr uint32_t kMaxWorkConcurrency = 10'000;

struct WorkOptions {
  std::string kind;
  std::vector<std::string> command;
  uint32_t concurrency = 1;
  absl::Duration drain;
};

// Works until SIGTERM or SIGINT, or until it cannot. Call it on the main thread, whose end is what
// ends the commands.
absl::Status WorkCommand(const ClientOptions& client, const WorkOptions& options);

}  // namespace gyre
