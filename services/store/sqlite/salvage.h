// The last resort for a damaged store in a folder that has no backup.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace gyre {

// Checkpoints each journal up to its first fault and drops the rest. Takes the tables as they are,
// with any changed byte in them, provided that they still agree with one another; if not, it
// changes nothing. It blocks, and the caller holds the store's lock.
absl::Status SalvageSqliteStore(const std::string& folder);

}  // namespace gyre
