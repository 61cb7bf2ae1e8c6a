// Reads all of a store's tables, whichever database holds them, to see that they agree.
#pragma once

#include <cstdint>

#include "services/store/read/tables.h"

namespace gyre {

// What a sound store was found to hold.
struct StoreSummary {
  uint64_t jobs = 0;  // In the tables.
  uint64_t uncheckpointed_commits = 0;
};

// Decodes every record, and compares the jobs with their counts. Returns the number of jobs, or
// throws what Tables::Damaged does.
uint64_t AuditTables(Tables& tables);

}  // namespace gyre
