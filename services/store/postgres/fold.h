// Writes to the shared tables, a statement for each table.
#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "services/store/backend.h"
#include "services/store/checkpoint/postdated_packs.h"
#include "services/store/journal/net_effect.h"
#include "services/store/postgres/database.h"

namespace gyre::postgres {

// Runs inside its caller's transaction. Its last statement locks a row that every fold in the
// cluster needs, so the caller must commit next.
void Apply(Database& database, NetEffect& effect, const Retention& retention, absl::Time now);

// Deletes some or all of the packs that should go.
PackRange ExpirePacks(Database& database, const Retention& retention, PostdatedPacks& postdated,
                      absl::Time now);

// Only in the incarnation's own partitions, where no other fold can be in the way. Those that are
// dated in the future count from now.
void ExpireReceipts(Database& database, uint64_t incarnation, absl::Time now);

}  // namespace gyre::postgres
