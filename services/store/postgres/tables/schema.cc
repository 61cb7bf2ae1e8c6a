#include "services/store/postgres/tables/schema.h"

#include <openssl/rand.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "services/store/format.h"
#include "services/store/postgres/tables/inbox_schema.h"

namespace gyre::postgres {
namespace {

// docs/storage.md describes it. A job's sort key and id share the column `place`: were the id
// itself in jobs_by_line, the planner could pick that index to find ids with. '\x65' is
// kEndedQueue. Every table has a primary key, without which a publication forbids updating it. An
// archive block of format 1 has `packed_before`, the jobs of all archive blocks before it, in place
// of `jobs`. So `expiry.packed` counts all of those archive blocks' jobs from the start, and later
// ones as they expire.
constexpr char kSchema[] = R"sql(DO $$
DECLARE
  busy regclass;
BEGIN
IF to_regnamespace('gyre') IS NULL THEN CREATE SCHEMA gyre; END IF;

CREATE TABLE cluster(
  format bigint NOT NULL, key bytea NOT NULL, placement bytea NOT NULL,
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row));
CREATE TABLE nodes(
  id bigint PRIMARY KEY, expires timestamptz NOT NULL, report bytea NOT NULL,
  reads_format bigint NOT NULL);
CREATE TABLE incarnations(
  id bigint PRIMARY KEY, version bytea NOT NULL, dead boolean NOT NULL, appended bigint NOT NULL,
  reads_format bigint NOT NULL);
CREATE TABLE journals(
  incarnation bigint PRIMARY KEY, folded bigint NOT NULL, last_tick bigint NOT NULL DEFAULT 0,
  last_pack bigint NOT NULL DEFAULT 0, packs bigint NOT NULL DEFAULT 0,
  packed bigint NOT NULL DEFAULT 0);
CREATE TABLE commits(
  incarnation bigint, position bigint, record bytea NOT NULL, format bigint NOT NULL,
  checksum bigint NOT NULL, PRIMARY KEY(incarnation, position));
CREATE TABLE partitions(id bigint PRIMARY KEY, owner bigint, epoch bigint NOT NULL);
INSERT INTO partitions SELECT generate_series(0, 255), NULL, 0;
CREATE TABLE totals(
  last_tick bigint NOT NULL, last_pack bigint NOT NULL, packed bigint NOT NULL,
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), packs bigint NOT NULL DEFAULT 0);
INSERT INTO totals VALUES(0, 0, 0);
CREATE VIEW written AS
  SELECT max(last_tick) AS last_tick, max(last_pack) AS last_pack, sum(packs)::bigint AS packs,
    sum(packed)::bigint AS packed
  FROM (SELECT last_tick, last_pack, packs, packed FROM totals
        UNION ALL SELECT last_tick, last_pack, packs, packed FROM journals) AS each;
CREATE TABLE expiry(
  packs bigint NOT NULL, only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  packed bigint NOT NULL DEFAULT 0);
INSERT INTO expiry VALUES(0);

CREATE TABLE jobs(
  id bigint PRIMARY KEY, fingerprint bigint, status smallint NOT NULL, line bytea NOT NULL,
  place bytea NOT NULL, kind bytea NOT NULL, key bytea NOT NULL, record bytea NOT NULL,
  checksum bigint);
CREATE INDEX jobs_by_line ON jobs(line, place);
CREATE INDEX jobs_with_fingerprints ON jobs(id, fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX ended_jobs ON jobs(id) WHERE line = '\x65';
CREATE TABLE tallies(
  partition_id bigint, kind bytea, status bigint, tier bigint, jobs bigint NOT NULL,
  PRIMARY KEY(partition_id, kind, status, tier));

CREATE TABLE packs(
  id bigint PRIMARY KEY, first_job bigint NOT NULL, last_job bigint NOT NULL,
  finished_us bigint NOT NULL, packed_before bigint, fingerprints bytea,
  pack bytea NOT NULL, checksum bigint, jobs bigint);
CREATE INDEX packs_by_first ON packs(first_job, last_job);
CREATE INDEX packs_with_fingerprints ON packs(id) WHERE fingerprints IS NOT NULL;

CREATE TABLE actors(
  backlog bigint NOT NULL, version bigint NOT NULL, name bytea PRIMARY KEY, state bytea NOT NULL,
  checksum bigint) WITH (fillfactor = 70);

CREATE TABLE receipts(
  partition_id bigint, sender bigint, used_us bigint NOT NULL, receipts bytea NOT NULL,
  PRIMARY KEY(partition_id, sender));
CREATE TABLE outbox(id bigint PRIMARY KEY, letter bytea NOT NULL, checksum bigint);
CREATE TABLE marks(
  partition_id bigint, sender bigint, sequence bigint NOT NULL, PRIMARY KEY(partition_id, sender));
CREATE TABLE schedules(name bytea PRIMARY KEY, schedule bytea NOT NULL, checksum bigint);

-- Compressing what is written once and soon deleted would take longer than writing it.
ALTER TABLE commits ALTER record SET STORAGE EXTERNAL;
ALTER TABLE jobs ALTER record SET STORAGE EXTERNAL;
ALTER TABLE receipts ALTER receipts SET STORAGE EXTERNAL;
ALTER TABLE packs ALTER pack SET STORAGE EXTERNAL, ALTER fingerprints SET STORAGE EXTERNAL;
-- Their pages are soon used again, and giving them back would lock out every commit.
FOREACH busy IN ARRAY '{commits, jobs, packs, outbox}'::regclass[] LOOP
  EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = false, '
    'autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0)', busy);
END LOOP;
END $$)sql";

// `head` means nothing without a backlog. An archive block is named by its first job. The statuses
// are queued, running and retrying. `expires` is made like `place`.
constexpr char kFormat2Schema[] = R"sql(DO $$
BEGIN
ALTER TABLE actors ADD head bigint NOT NULL DEFAULT 0;
UPDATE actors SET head = id FROM jobs
  WHERE status IN (2, 3, 7) AND name = kind || '\x00'::bytea || key;
CREATE TABLE histories(
  job bigint, checksum bigint NOT NULL, key bytea, value bytea NOT NULL, PRIMARY KEY(job, key))
  WITH (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE histories ALTER value SET STORAGE EXTERNAL;
CREATE TABLE archived_histories(block bigint, job bigint, PRIMARY KEY(block, job));
ALTER TABLE jobs ADD expires bytea;
CREATE INDEX expiring_jobs ON jobs(expires) WHERE expires IS NOT NULL;
CREATE INDEX ended_by_kind ON jobs(kind, status, place) WHERE line = '\x65';
CREATE TABLE flow(key bytea PRIMARY KEY, value bytea NOT NULL, checksum bigint NOT NULL);
END $$)sql";

bool HasTables(Database& database) {
  return database.Query("SELECT FROM pg_tables WHERE schemaname = 'gyre' AND tablename = 'cluster'")
      .Next();
}

}  // namespace

void CreateTables(Database& database, uint64_t format) {
  std::array<unsigned char, 32> key{};
  if (RAND_bytes(key.data(), key.size()) != 1) throw StoreError("there is no source of randomness");
  BeginChangeOfSchema(database);
  if (!HasTables(database)) {
    database.Send(kSchema);
    AddFormat2Tables(database);
    database.Send("INSERT INTO cluster VALUES($1, $2, '')", format,
                  std::string(key.begin(), key.end()));
  }
  database.Query("COMMIT");
}

void AddFormat2Tables(Database& database) {
  database.Send(kFormat2Schema);
  CreateInbox(database);
}

uint64_t StoredFormat(Database& database) {
  return HasTables(database) ? database.Row("SELECT format FROM cluster").Integer(0) : 0;
}

void RequireCurrentFormat(Database& database) {
  const uint64_t format = StoredFormat(database);
  if (format == 0) {
    throw StoreError("the database holds no store", absl::StatusCode::kFailedPrecondition);
  }
  if (format == kUnfinishedCopy) throw UnfinishedCopy("the database");
  if (format < kFormat) throw OlderFormat("the store", format);
  if (format > kFormat) throw NewerFormat("the store", format);
}

void PrepareTables(Database& database) {
  if (!HasTables(database)) CreateTables(database, kFormat);
  RequireCurrentFormat(database);
}

void BeginChangeOfSchema(Database& database) {
  database.Send("BEGIN");
  // The lock's number is "gyre" in ASCII.
  database.Send("SELECT pg_advisory_xact_lock(1736012389)");
}

std::string_view CheckedBytes(const Rows& row, int column, std::string_view table) {
  const std::string_view bytes = row.Bytes(column);
  if (!row.Bytes(column + 1).empty() && row.Integer(column + 1) != Checksum(bytes)) {
    Database::Damaged(
        absl::StrCat("a row of gyre.", std::string(table), " does not match its checksum"));
  }
  return bytes;
}

}  // namespace gyre::postgres
