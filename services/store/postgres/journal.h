// Reads a journal whose writer has gone, or that another process is checking.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "services/store/journal/net_effect.h"
#include "services/store/postgres/database.h"

namespace gyre::postgres {

// Adds the next run of the records after `after` to `effect`, and returns the last one's position,
// or `after` if there are no more. The journal is known to reach `appended`. It throws as Database
// does.
uint64_t ReadJournal(Database& database, uint64_t incarnation, uint64_t after, uint64_t appended,
                     NetEffect& effect);

// Calls `visit` with each run of each journal's unfolded records, inside the caller's transaction.
// Returns how many records there were.
uint64_t ReadAllJournals(Database& database, absl::FunctionRef<void(NetEffect&)> visit);

}  // namespace gyre::postgres
