// `gyre migrate`. It runs once, on the main thread, and returns what exit_status.h describes.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace gyre {

struct MigrateFlags {
  std::string from;
  std::string to;
  bool json = false;
};

absl::Status MigrateCommand(const MigrateFlags& flags);

}  // namespace gyre
