// Writes to the shared tables. Each function runs inside its caller's transaction.
#pragma once

#include "absl/time/time.h"
#include "services/store/backend.h"
#include "services/store/checkpoint/postdated_blocks.h"
#include "services/store/format.h"
#include "services/store/journal/net_effect.h"
#include "services/store/sqlite/io/database.h"

namespace gyre::sqlite {

// `format` is that of the tables.
void Apply(Database& database, NetEffect& effect, const Retention& retention, absl::Time now,
           uint64_t format = kFormat);

// Whether the oldest archive block should go. It only reads.
bool HasExpiredBlock(Database& database, const Retention& retention, PostdatedBlocks& postdated,
                     absl::Time now);
// Deletes some or all of the archive blocks that should.
void ExpireBlocks(Database& database, const Retention& retention, PostdatedBlocks& postdated,
                  absl::Time now);

// Those that are dated in the future count from now.
void ExpireReceipts(Database& database, absl::Time now);

}  // namespace gyre::sqlite
