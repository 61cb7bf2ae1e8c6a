// Makes sure that one server at a time uses a store's folder.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "kernel/fd.h"

namespace gyre {

// Two locks on the folder itself, held for as long as this exists.
struct StoreLock {
  // An flock that kernels inherit: whoever gets it knows that every earlier incarnation is dead.
  Fd fence;
  // Held by the supervisor alone. It tells a live server, which is not worth waiting for, from the
  // dying kernels of a dead one, which are.
  Fd presence;
};

// Creates the folder if need be. It may block for some seconds, so call it before the loop runs.
absl::StatusOr<StoreLock> LockStore(const std::filesystem::path& folder);

}  // namespace gyre
