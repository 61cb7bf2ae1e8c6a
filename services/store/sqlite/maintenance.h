// What is done to the store in a folder while no kernel uses it. The caller holds the store's lock.
// Each of these blocks. Damage is reported as DATA_LOSS, with the file's name.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "services/store/read/audit.h"

namespace gyre {

// Readies `folder`, which exists, for kernels: creates a store, migrates an old one, or checks a
// current one, which it leaves as it is.
absl::Status PrepareSqliteStore(const std::string& folder);

// Checks all that can be checked, and changes nothing.
absl::StatusOr<StoreSummary> VerifySqliteStore(const std::string& folder);

}  // namespace gyre
