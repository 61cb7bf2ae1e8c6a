// Reads journals back from the database.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "services/store/journal/net_effect.h"
#include "services/store/postgres/client/database.h"

namespace gyre::postgres {

// Adds the next of the records in (after, through] to `effect`, and returns the last one's
// position, or `after` if there are no more. The journal is known to reach `appended`. It throws as
// Database does.
uint64_t ReadJournal(Database& database, uint64_t incarnation, uint64_t after, uint64_t appended,
                     NetEffect& effect, uint64_t through = INT64_MAX);

// Calls `visit` with each journal's incarnation and uncheckpointed records, some at a time, inside
// the caller's transaction. Returns how many records there were.
uint64_t ReadAllJournals(Database& database, absl::FunctionRef<void(uint64_t, NetEffect&)> visit);

}  // namespace gyre::postgres
