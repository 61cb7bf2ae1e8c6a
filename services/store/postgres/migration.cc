#include "services/store/postgres/migration.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gyre/internal/cluster.pb.h"
#include "services/common/log.h"
#include "services/protocol/wire.h"
#include "services/store/postgres/sessions.h"
#include "services/store/postgres/tables/checkpoint.h"
#include "services/store/postgres/tables/journal.h"
#include "services/store/postgres/tables/schema.h"

namespace gyre::postgres {
namespace {

// Of the jobs, these rewrite only those that wait for a time. The columns that end up with no
// default are the gate: a process of format 1 that was paused after it had checked the format can
// neither join nor commit.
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
ALTER TABLE packs ADD checksum bigint, ADD jobs bigint, ALTER packed_before DROP NOT NULL;
ALTER TABLE actors ADD checksum bigint;
ALTER TABLE outbox ADD checksum bigint;
ALTER TABLE schedules ADD checksum bigint;
ALTER TABLE jobs ALTER record SET STORAGE EXTERNAL;
ALTER TABLE receipts ALTER receipts SET STORAGE EXTERNAL;
ALTER TABLE journals ADD last_tick bigint NOT NULL DEFAULT 0, ADD last_pack bigint NOT NULL DEFAULT 0,
  ADD packs bigint NOT NULL DEFAULT 0, ADD packed bigint NOT NULL DEFAULT 0;
ALTER TABLE totals ADD packs bigint NOT NULL DEFAULT 0;
ALTER TABLE expiry RENAME last_expired_pack TO packs;
ALTER TABLE expiry ADD packed bigint NOT NULL DEFAULT 0;
UPDATE jobs SET line = line || kind WHERE line = 't';
UPDATE totals SET packs = last_pack;
UPDATE expiry SET packed = (SELECT packed FROM totals);
CREATE VIEW written AS
  SELECT max(last_tick) AS last_tick, max(last_pack) AS last_pack, sum(packs)::bigint AS packs,
    sum(packed)::bigint AS packed
  FROM (SELECT last_tick, last_pack, packs, packed FROM totals
        UNION ALL SELECT last_tick, last_pack, packs, packed FROM journals) AS each;
END $$)sql";

constexpr char kForgetOldNodes[] = R"sql(DO $$
BEGIN
UPDATE totals SET (last_tick, last_pack, packs, packed) = (SELECT * FROM written);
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
  AddFormat2Tables(database);
  ReadAllJournals(database, [&](uint64_t incarnation, NetEffect& effect) {
    Apply(database, incarnation, effect, {}, absl::Now());
  });
  database.Send(kForgetOldNodes);
  database.Query("COMMIT");
  LogInfo("the store has format 2");
}

}  // namespace gyre::postgres
