// Checks a store in PostgreSQL for damage.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "services/store/read/audit.h"

namespace gyre {

// Reads all of one snapshot, so nodes may be running. It blocks. Damage is reported as DATA_LOSS.
absl::StatusOr<StoreSummary> VerifyPostgresStore(const std::string& url);

}  // namespace gyre
