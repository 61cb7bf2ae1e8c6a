#include "services/store/sqlite/salvage.h"

#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/log.h"
#include "services/store/read/audit.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/migration.h"
#include "services/store/sqlite/schema.h"
#include "services/store/sqlite/tables/checkpoint.h"
#include "services/store/sqlite/tables/snapshot.h"

namespace gyre {
namespace sqlite {
namespace {

// Returns the tables' format.
uint64_t RequireUsable(const fs::path& file) {
  try {
    Database tables(file, Database::Mode::kInspect);
    const uint64_t format = tables.Integer("PRAGMA user_version");
    if (format > kFormat) throw NewerFormat(file.string(), format);
    tables.CheckStructure();
    Snapshot snapshot(tables);
    AuditTables(snapshot);
    return format;
  } catch (const StoreError& error) {
    if (!absl::IsDataLoss(error.status())) throw;
    throw StoreError(
        absl::StrCat(file.string(), " is too damaged to go on with, and nothing has been changed. ",
                     "Restore the store from a backup, or start with an empty folder"),
        absl::StatusCode::kDataLoss);
  }
}

void CheckpointWhatIsLeft(const fs::path& folder, Database& tables, uint64_t format) {
  for (const auto& journal : ListJournals(tables)) {
    uint64_t kept = journal.second;
    const auto checkpoint = [&](NetEffect& record, uint64_t position) {
      Transaction transaction(tables, Transaction::Mode::kWrite);
      Apply(tables, record, {}, absl::Now(), format);
      tables.Run("UPDATE incarnations SET folded = ? WHERE id = ?", position, journal.first);
      transaction.Commit();
      kept = position;
    };
    try {
      JournalReader(folder, journal.first, format).ReadRest(kept, checkpoint, /*max_run_bytes=*/1);
    } catch (const StoreError& error) {
      if (!absl::IsDataLoss(error.status())) throw;
      LogWarning("dropping the rest of a journal",
                 {{"file", JournalPath(folder, journal.first).string()}, {"last_kept", kept}});
    }
  }
  Transaction transaction(tables, Transaction::Mode::kWrite);
  ForgetIncarnations(tables);
  transaction.Commit();
}

// Root may be mending the store of a server that runs as another user.
void GiveToOwner(const fs::path& folder) {
  const fs::path tables = folder / kTablesFile;
  struct stat owner {};
  if (geteuid() != 0 || stat(tables.c_str(), &owner) != 0) return;
  for (const fs::path& file : {folder / kFormatFile, ChecksumsOf(tables), PositionOf(tables)}) {
    if (lchown(file.c_str(), owner.st_uid, owner.st_gid) != 0) ThrowErrno(file);
  }
}

void Salvage(const fs::path& folder) {
  // A store that is merely missing or newer has nothing to mend.
  const auto examined = CatchStoreErrors([&] { return Examine(folder); });
  if (examined.ok() ? *examined == Contents::kNoStore : !absl::IsDataLoss(examined.status())) {
    return RequireCurrentFormat(folder);
  }
  // Otherwise the migration has not moved the tables yet, or they are gone.
  const bool moved = !fs::exists(folder / kFormatFile) ||
                     (fs::exists(folder / kTablesFile) &&
                      !fs::equivalent(folder / kFormatFile, folder / kTablesFile));
  const fs::path file = folder / (moved ? kTablesFile : kFormatFile);
  const uint64_t format = RequireUsable(file);
  {
    Database tables(file, Database::Mode::kMustExist);
    CheckpointWhatIsLeft(folder, tables, format);
    tables.CloseWithoutLog();
  }
  RemoveJournalsBut(folder, {});
  if (moved) {
    // Tables beside an unfinished format file and no gyre.db pass for a new store that was cut
    // short, which the next start deletes. An empty gyre.db passes for damage.
    File(folder / kFormatFile, O_RDONLY | O_CREAT).Sync();
    File(folder).Sync();
    BeginFormatFile(folder);
    FinishStore(folder);
  } else {
    Migrate(folder, Examine(folder));
  }
  GiveToOwner(folder);
}

}  // namespace
}  // namespace sqlite

absl::Status SalvageSqliteStore(const std::string& folder) {
  return CatchStoreErrors([&] { sqlite::Salvage(std::filesystem::absolute(folder)); });
}

}  // namespace gyre
