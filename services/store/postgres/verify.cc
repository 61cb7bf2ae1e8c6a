#include "services/store/postgres/verify.h"

#include "services/store/postgres/tables/journal.h"
#include "services/store/postgres/tables/schema.h"
#include "services/store/postgres/tables/snapshot.h"

namespace gyre {
namespace postgres {
namespace {

void CheckStates(Database& database) {
  // A piece ends with the state that takes it past 8 MiB.
  for (std::string after;;) {
    Rows rows = database.Query(R"sql(
        SELECT name, state, checksum FROM (
          SELECT *, sum(length(state)) OVER (ORDER BY name) - length(state) AS before
          FROM actors WHERE name > $1 ORDER BY name LIMIT 4096) AS piece
        WHERE before < 8388608 ORDER BY name)sql",
                               after);
    if (rows.count() == 0) return;
    while (rows.Next()) CheckedBytes(rows, 1, "actors");
    after = rows.Bytes(0);
  }
}

void CheckHistories(Database& database) {
  std::string key;
  for (JobId job = 0;;) {
    Rows rows = database.Query(R"sql(
        SELECT job, key, value, checksum FROM (
          SELECT *, sum(length(value)) OVER (ORDER BY job, key) - length(value) AS before
          FROM histories WHERE (job, key) > ($1, $2) ORDER BY job, key LIMIT 4096) AS piece
        WHERE before < 8388608 ORDER BY job, key)sql",
                               job, key);
    if (rows.count() == 0) return;
    while (rows.Next()) CheckedBytes(rows, 2, "histories");
    job = rows.Integer(0);
    key = rows.Bytes(1);
  }
}

void CheckBlockCount(Database& database) {
  const Rows whole = database.Row(
      "SELECT (SELECT count(*) FROM packs) = written.packs - expiry.packs FROM written, expiry");
  if (whole.Integer(0) == 0) Database::Damaged("a row of gyre.packs is missing");
}

}  // namespace
}  // namespace postgres

absl::StatusOr<StoreSummary> VerifyPostgresStore(const std::string& url) {
  return CatchStoreErrors([&] {
    postgres::Database database(url, /*incarnation=*/0);
    postgres::RequireCurrentFormat(database);
    postgres::Snapshot snapshot(database);
    // This begins the transaction that the rest then share.
    StoreSummary summary{.jobs = AuditTables(snapshot)};
    postgres::CheckStates(database);
    postgres::CheckHistories(database);
    postgres::CheckBlockCount(database);
    summary.uncheckpointed_commits =
        postgres::ReadAllJournals(database, [](uint64_t, NetEffect&) {});
    snapshot.End();
    return summary;
  });
}

}  // namespace gyre
