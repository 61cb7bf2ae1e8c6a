#include "services/store/postgres/migration.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gyre/internal/cluster.pb.h"
#include "services/common/log.h"
#include "services/protocol/wire.h"
#include "services/store/postgres/fold.h"
#include "services/store/postgres/journal.h"
#include "services/store/postgres/schema.h"
#include "services/store/postgres/sessions.h"

namespace gyre::postgres {
namespace {

// None of these rewrites a large table. The columns that end up with no default are the gate: a
// process of format 1 that was paused after it had checked the format can neither join nor commit.
constexpr char kNewColumns[] = R"sql(DO $$
BEGIN
ALTER TABLE cluster ADD only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);
ALTER TABLE totals ADD only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);
ALTER TABLE expiry ADD only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);
ALTER TABLE nodes ADD reads_format bigint NOT NULL DEFAULT 1;
ALTER TABLE nodes ALTER reads_format DROP DEFAULT;
ALTER TABLE incarnations ADD reads_format bigint NOT NULL DEFAULT 1;
ALTER TABLE incarnations ALTER reads_format DROP DEFAULT;
ALTER TABLE commits ADD format bigint NOT NULL DEFAULT 1, ADD checksum bigint NOT NULL DEFAULT 0;
ALTER TABLE commits ALTER format DROP DEFAULT, ALTER checksum DROP DEFAULT;
ALTER TABLE jobs ADD checksum bigint;
ALTER TABLE packs ADD checksum bigint;
ALTER TABLE actors ADD checksum bigint;
ALTER TABLE outbox ADD checksum bigint;
ALTER TABLE schedules ADD checksum bigint;
END $$)sql";

constexpr char kForgetOldNodes[] = R"sql(DO $$
BEGIN
DELETE FROM commits;
DELETE FROM journals;
DELETE FROM incarnations;
DELETE FROM nodes;
UPDATE partitions SET owner = NULL, epoch = 0;
UPDATE cluster SET format = 2, placement = '';
END $$)sql";

// Here and below, the test of the format spares the nodes that have joined since another migrated.
void RequireOldNodesStopped(Database& database) {
  Rows live =
      database.Query("SELECT report FROM nodes, cluster WHERE format = 1 AND expires > now()");
  if (!live.Next()) return;
  internal::NodeReport node;
  if (!Decode(live.Bytes(0), node)) Database::Damaged("a row of gyre.nodes cannot be decoded");
  throw StoreError(absl::StrCat("the node at ", node.address(),
                                " still uses the store in format 1; this node will migrate it to "
                                "format 2 once every such node has stopped"),
                   absl::StatusCode::kUnavailable);
}

void EndOldSessions(Database& database) {
  Integers old;
  Rows rows = database.Query(
      "SELECT id FROM (SELECT id FROM incarnations UNION ALL SELECT id << 32 FROM nodes) AS old, "
      "cluster WHERE format = 1");
  while (rows.Next()) old.Add(rows.Integer(0));
  EndSessions(database, old);
}

}  // namespace

void Migrate(Database& database) {
  RequireOldNodesStopped(database);
  EndOldSessions(database);
  BeginChangeOfSchema(database);
  if (StoredFormat(database) != 1) {
    database.Query("COMMIT");
    return;
  }
  // To wait for long, as behind a pg_dump, would hold up whoever else wants these tables.
  database.Send("SET LOCAL lock_timeout = '2s'");
  database.Send("LOCK TABLE nodes");
  RequireOldNodesStopped(database);
  LogInfo("migrating the store from format 1 to format 2; older releases will refuse it");
  database.Send(kNewColumns);
  ReadAllJournals(database, [&](NetEffect& run) { Apply(database, run, {}, absl::Now()); });
  database.Send(kForgetOldNodes);
  database.Query("COMMIT");
  LogInfo("the store has format 2");
}

}  // namespace gyre::postgres
