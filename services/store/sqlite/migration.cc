#include "services/store/sqlite/migration.h"

#include "absl/time/clock.h"
#include "services/common/log.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/schema.h"
#include "services/store/sqlite/tables/checkpoint.h"

namespace gyre::sqlite {
namespace {

void MigrateTables(const fs::path& folder, Database& tables) {
  if (tables.Integer("PRAGMA page_size") != kPageBytes) tables.Damaged("its page size has changed");
  Transaction transaction(tables, Transaction::Mode::kWrite);
  for (const auto& [incarnation, checkpointed] : ListJournals(tables)) {
    JournalReader(folder, incarnation, /*format=*/1)
        .ReadRest(checkpointed, [&](NetEffect& run, uint64_t) {
          Apply(tables, run, {}, absl::Now(), /*format=*/1);
        });
  }
  ForgetIncarnations(tables);
  AddFormat2Tables(tables);
  tables.Run(
      "UPDATE jobs SET line = CAST(line || kind AS BLOB) WHERE line = x'74'");  // TimedQueue.
  tables.Script("ALTER TABLE totals ADD COLUMN position INTEGER NOT NULL DEFAULT 0;" +
                FormatPragmas());
  transaction.Commit();
}

}  // namespace

void Migrate(const fs::path& folder, Contents contents) {
  const fs::path old_file = folder / kFormatFile;
  LogInfo("migrating the store from format 1 to format 2; older releases will refuse it",
          {{"store", folder.string()}, {"bytes", fs::file_size(old_file)}});
  RewriteLog(old_file);
  {
    Database tables(old_file, Database::Mode::kMustExist);
    if (contents == Contents::kFormat1) MigrateTables(folder, tables);
    tables.CloseWithoutLog();
  }
  RemoveJournalsBut(folder, {});

  // With a link in place of a rename, there is never a moment without a gyre.db, in which the last
  // release would begin an empty store.
  BeginFormatFile(folder);
  RemoveDatabase(folder / kTablesFile);
  fs::create_hard_link(old_file, folder / kTablesFile);
  FinishStore(folder);
  LogInfo("the store has format 2");
}

}  // namespace gyre::sqlite
