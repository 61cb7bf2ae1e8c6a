// Writes to the shared tables, a statement for each table.
#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "services/store/backend.h"
#include "services/store/checkpoint/postdated_blocks.h"
#include "services/store/journal/net_effect.h"
#include "services/store/postgres/client/database.h"

namespace gyre::postgres {

// Runs inside its caller's transaction, which has locked the incarnation's row of `journals`.
// Beside that, it writes only rows of the incarnation's own partitions, so no checkpoint waits for
// another, unless both purge jobs from archive blocks.
void Apply(Database& database, uint64_t incarnation, NetEffect& effect, const Retention& retention,
           absl::Time now);

// Moves the counts of a journal that has been checkpointed whole to `totals`. Every other removal
// waits for that row, so the caller must commit with its next Query.
void RemoveJournal(Database& database, uint64_t incarnation);

// Deletes some or all of the archive blocks that should go. The range that it gives holds for the
// archive blocks that have been committed: a checkpoint that is under way elsewhere may yet add
// lower numbers.
BlockRange ExpireBlocks(Database& database, const Retention& retention, PostdatedBlocks& postdated,
                        absl::Time now);

// Only in the incarnation's own partitions, where no other checkpoint can be in the way. Those that
// are dated in the future count from now.
void ExpireReceipts(Database& database, uint64_t incarnation, absl::Time now);

}  // namespace gyre::postgres
