#include "services/store/sqlite/maintenance.h"

#include "services/common/log.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/io/page_checksums.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/migration.h"
#include "services/store/sqlite/schema.h"
#include "services/store/sqlite/tables/snapshot.h"
#include "services/store/sqlite/tables/table_writer.h"

namespace gyre {
namespace sqlite {
namespace {

// A start must not outlast a liveness probe's patience, however large the store.
constexpr absl::Duration kTimeToCheckAtStart = absl::Seconds(10);

Database InspectTables(const fs::path& folder) {
  return {folder / kTablesFile, Database::Mode::kInspect, Database::Pages::kChecked};
}

void CreateStore(const fs::path& folder) {
  BeginFormatFile(folder);
  RemoveDatabase(folder / kTablesFile);
  {
    Database tables(folder / kTablesFile, Database::Mode::kCreate);
    CreateTables(tables);
    tables.CloseWithoutLog();
  }
  FinishStore(folder);
}

// Checks that no file has lost a commit, and returns how many are in journals alone.
uint64_t CheckCommits(const fs::path& folder) {
  Database tables = InspectTables(folder);
  PositionFile(tables.path()).Check(PositionOfTables(tables));
  uint64_t uncheckpointed = 0;
  for (const auto& [incarnation, checkpointed] : ListJournals(tables)) {
    JournalReader journal(folder, incarnation);
    uncheckpointed += journal.ReadRest(checkpointed, [](NetEffect&, uint64_t) {}) - checkpointed;
  }
  return uncheckpointed;
}

void CheckAtStart(const fs::path& folder) {
  CheckCommits(folder);
  if (CheckPages(folder / kTablesFile, kTimeToCheckAtStart)) return;
  LogInfo("the store is too large to check whole at the start; the rest is checked as it is read");
}

}  // namespace
}  // namespace sqlite

absl::Status PrepareSqliteStore(const std::string& folder) {
  return CatchStoreErrors([&] {
    const std::filesystem::path path = std::filesystem::absolute(folder);
    const sqlite::Contents contents = sqlite::Examine(path);
    if (contents == sqlite::Contents::kNoStore) return sqlite::CreateStore(path);
    if (contents == sqlite::Contents::kCurrent) return sqlite::CheckAtStart(path);
    sqlite::Migrate(path, contents);
  });
}

absl::StatusOr<StoreSummary> VerifySqliteStore(const std::string& folder) {
  return CatchStoreErrors([&] {
    const std::filesystem::path path = std::filesystem::absolute(folder);
    sqlite::RequireCurrentFormat(path);
    StoreSummary summary{.uncheckpointed_commits = sqlite::CheckCommits(path)};
    sqlite::CheckPages(path / sqlite::kTablesFile, absl::InfiniteDuration());
    sqlite::Database tables = sqlite::InspectTables(path);
    tables.CheckStructure();
    sqlite::Snapshot snapshot(tables);
    summary.jobs = AuditTables(snapshot);
    return summary;
  });
}

}  // namespace gyre
