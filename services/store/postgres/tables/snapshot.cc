#include "services/store/postgres/tables/snapshot.h"

#include <algorithm>
#include <string>
#include <utility>

#include "services/store/postgres/tables/inbox.h"
#include "services/store/postgres/tables/schema.h"
#include "services/store/read/images.h"

namespace gyre::postgres {
namespace {

// The least key after that of the last row.
void Pass(const Rows& rows, uint64_t& key) { key = rows.Integer(0) + 1; }
void Pass(const Rows& rows, std::string& key) { key.assign(rows.Bytes(0)).push_back('\0'); }

// For a scan that goes backwards: the key of the last row.
struct IdAbove {
  explicit operator Argument() const { return Argument(id); }
  uint64_t id;
};
struct PlaceAbove {
  explicit operator Argument() const { return Argument(place); }
  std::string place;
};
void Pass(const Rows& rows, IdAbove& key) { key.id = rows.Integer(0); }
void Pass(const Rows& rows, PlaceAbove& key) { key.place = rows.Bytes(5); }

}  // namespace

Database& Snapshot::Begun() {
  if (!std::exchange(begun_, true)) {
    database_.Send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  }
  return database_;
}

void Snapshot::End() {
  if (begun_) database_.Query("COMMIT");
}

template <typename Key, typename... Values>
void Snapshot::Scan(absl::FunctionRef<bool(const Rows&)> visit, Pieces pieces, const char* sql,
                    Key from, const Values&... values) {
  for (size_t limit = std::min(pieces.first, pieces.most);;
       limit = std::min(4 * limit, pieces.most)) {
    Rows rows = Begun().Query(sql, from, limit, values...);
    while (rows.Next()) {
      if (!visit(rows)) return;
    }
    if (rows.count() < limit) return;
    Pass(rows, from);
  }
}

Found Snapshot::ReadInbox(const InboxLookup& lookup) { return ReadInboxPage(Begun(), lookup); }

void Snapshot::ReadJobs(std::span<const JobId> ids, size_t max_bytes, RecordVisitor visit) {
  if (ids.empty()) return;
  // length() does not fetch a large value. LIMIT 1 keeps the planner from turning the join round.
  Rows rows = Begun().Query(R"sql(
      SELECT n - 1, record, checksum FROM (
        SELECT *, sum(length(record)) OVER (ORDER BY n) - length(record) AS before
        FROM unnest($1) WITH ORDINALITY AS wanted(id, n),
          LATERAL (SELECT record, checksum FROM jobs WHERE id = wanted.id LIMIT 1) AS job) AS found
      WHERE before <= $2 ORDER BY n)sql",
                            Integers::Of(ids), max_bytes);
  while (rows.Next()) visit(rows.Integer(0), CheckedBytes(rows, 1, "jobs"));
}

void Snapshot::FindRuns(std::span<const JobId> ids, IdVisitor visit) {
  if (ids.empty()) return;
  Rows rows = Begun().Query(R"sql(
      SELECT n - 1, nearest.id, line FROM unnest($1) WITH ORDINALITY AS wanted(job, n), LATERAL (
        SELECT id, line FROM jobs WHERE id BETWEEN job - $2 AND job AND id & 255 = job & 255
        ORDER BY id DESC LIMIT 1) AS nearest)sql",
                            Integers::Of(ids), kIdsPerRun);
  while (rows.Next()) {
    if (rows.Bytes(2).starts_with(kRunQueuePrefix)) visit(rows.Integer(0), rows.Integer(1));
  }
}

void Snapshot::ReadActors(std::span<internal::ActorRecord* const> actors,
                          uint64_t max_state_bytes) {
  if (actors.empty()) return;
  Blobs names;
  for (const internal::ActorRecord* actor : actors) {
    names.Add(ActorName(actor->kind(), actor->key()));
  }
  Rows rows = Begun().Query(R"sql(
      SELECT n - 1, backlog, version, length(state) <= $2,
        CASE WHEN length(state) <= $2 THEN state END, checksum
      FROM unnest($1) WITH ORDINALITY AS wanted(name, n),
        LATERAL (SELECT * FROM actors WHERE name = wanted.name LIMIT 1) AS actor)sql",
                            names, max_state_bytes);
  while (rows.Next()) {
    internal::ActorRecord& actor = *actors[rows.Integer(0)];
    actor.set_backlog(rows.Integer(1));
    actor.set_version(rows.Integer(2));
    rows.Integer(3) != 0 ? actor.set_state(std::string(CheckedBytes(rows, 4, "actors")))
                         : actor.clear_state();
  }
}

void Snapshot::ReadBlock(uint64_t id, BytesVisitor visit) {
  Rows rows = Begun().Query("SELECT pack, checksum FROM packs WHERE id = $1", id);
  if (rows.Next()) visit(CheckedBytes(rows, 0, "packs"));
}

void Snapshot::ReadHistory(const HistoryLookup& lookup, size_t max_bytes, RowVisitor visit) {
  Rows rows = Begun().Query(R"sql(
      SELECT key, value, checksum FROM (
        SELECT *, sum(length(value)) OVER (ORDER BY key) - length(value) AS before
        FROM histories WHERE job = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4) AS page
      WHERE before <= $5 ORDER BY key)sql",
                            lookup.job, lookup.from, lookup.to, lookup.limit, max_bytes);
  while (rows.Next()) visit(rows.Bytes(0), CheckedBytes(rows, 1, "histories"));
}

JobId Snapshot::ReadHead(const HeadLookup& actor) {
  Rows rows = Begun().Query("SELECT head FROM actors WHERE name = $1 AND backlog > 0",
                            ActorName(actor.kind, actor.key));
  return rows.Next() ? rows.Integer(0) : 0;
}

std::optional<Tables::Block> Snapshot::LastBlock(JobId earliest, JobId latest, JobId reaching) {
  Rows rows = Begun().Query(
      "SELECT first_job, id, last_job FROM packs "
      "WHERE first_job BETWEEN $1 AND $2 AND last_job >= $3 ORDER BY first_job DESC LIMIT 1",
      earliest, latest, reaching);
  if (!rows.Next()) return {};
  return Block::Of(rows);
}

void Snapshot::ScanQueue(const std::string& name, SortKey from, size_t expected,
                         SortKeyVisitor visit) {
  const auto visit_row = [&](const Rows& row) { return visit(SortKeyAt(row.Bytes(0))); };
  if (name == kExpiringQueue) {
    return Scan(visit_row, {expected, 16'384},
                "SELECT expires FROM jobs WHERE expires >= $1 ORDER BY expires LIMIT $2",
                PlaceOf(from));
  }
  Scan(visit_row, {expected, 16'384},
       "SELECT place FROM jobs WHERE line = $3 AND place >= $1 ORDER BY place LIMIT $2",
       PlaceOf(from), name);
}

void Snapshot::ScanQueues(const std::string& from, const std::string& to, size_t limit,
                          QueueVisitor visit) {
  Rows rows = Begun().Query(
      "SELECT line, place FROM jobs WHERE line >= $1 AND line < $2 ORDER BY line, place LIMIT $3",
      from, to, limit);
  while (rows.Next()) visit(rows.Bytes(0), SortKeyAt(rows.Bytes(1)));
}

void Snapshot::ScanFlow(const std::string& from, const std::string& to, NamedVisitor visit) {
  const auto visit_row = [&](const Rows& row) {
    return visit(row.Bytes(0), CheckedBytes(row, 1, "flow"));
  };
  Scan(visit_row, {1024, 16'384},
       "SELECT key, value, checksum FROM flow WHERE key >= $1 AND key < $3 ORDER BY key LIMIT $2",
       from, to);
}

void Snapshot::ScanJobs(JobId from, bool ended, JobVisitor visit) {
  Scan([&](const Rows& row) { return visit(JobRow::Of(row)); }, {256, 4096},
       ended ? "SELECT id, status, kind, key, line FROM jobs WHERE line = '\\x65' AND id >= $1 "
               "ORDER BY id LIMIT $2"
             : "SELECT id, status, kind, key, line FROM jobs WHERE id >= $1 ORDER BY id LIMIT $2",
       from);
}

void Snapshot::ScanJobsBack(JobId from, bool ended, JobVisitor visit) {
  Scan([&](const Rows& row) { return visit(JobRow::Of(row)); }, {256, 4096},
       ended ? "SELECT id, status, kind, key, line FROM jobs WHERE line = '\\x65' AND id < $1 "
               "ORDER BY id DESC LIMIT $2"
             : "SELECT id, status, kind, key, line FROM jobs WHERE id < $1 "
               "ORDER BY id DESC LIMIT $2",
       IdAbove{from + 1});
}

void Snapshot::ScanEnded(const std::string& kind, v1::JobStatus status, SortKey from,
                         EndedVisitor visit) {
  const auto visit_row = [&](const Rows& row) {
    return visit(JobRow::Of(row), SortKeyAt(row.Bytes(5)).order);
  };
  const PlaceAbove start{PlaceOf(from) + '\0'};
  if (kind.empty()) {
    return Scan(visit_row, {256, 4096},
                "SELECT id, status, kind, key, line, place FROM jobs "
                "WHERE line = $3 AND place < $1 ORDER BY place DESC LIMIT $2",
                start, std::string_view(kEndedQueue));
  }
  // With "kind = $3", the planner could get the same order from jobs_by_line.
  Scan(visit_row, {256, 4096}, R"sql(
      SELECT id, status, kind, key, line, place FROM jobs
      WHERE line = '\x65' AND (kind, status, place) < ($3, $4, $1) AND (kind, status) >= ($3, $4)
      ORDER BY kind DESC, status DESC, place DESC LIMIT $2)sql",
       start, kind, static_cast<uint64_t>(status));
}

void Snapshot::ScanBlocks(JobId earliest, JobId latest, JobId reaching, BlockVisitor visit) {
  Scan([&](const Rows& row) { return visit(Block::Of(row)); }, {64, 1024},
       "SELECT first_job, id, last_job FROM packs "
       "WHERE first_job BETWEEN $1 AND $3 AND last_job >= $4 ORDER BY first_job LIMIT $2",
       earliest, latest, reaching);
}

void Snapshot::ScanBlocksBack(JobId latest, BlockVisitor visit) {
  Scan([&](const Rows& row) { return visit(Block::Of(row)); }, {64, 4096},
       "SELECT first_job, id, last_job FROM packs WHERE first_job < $1 "
       "ORDER BY first_job DESC LIMIT $2",
       IdAbove{latest + 1});
}

void Snapshot::ScanActors(const HeadLookup& from, ActorVisitor visit) {
  const auto visit_row = [&](const Rows& row) {
    const std::string_view name = row.Bytes(0);
    const size_t zero = name.find('\0');
    return visit(Summary(name.substr(0, zero), name.substr(zero + 1), row.Integer(1),
                         row.Integer(2), row.Integer(3), row.Integer(4)));
  };
  Scan(visit_row, {16, 1024},
       "SELECT name, length(state), version, backlog, head FROM actors WHERE name >= $1 "
       "ORDER BY name LIMIT $2",
       ActorName(from.kind, from.key));
}

void Snapshot::ScanSchedules(const std::string& from, NamedVisitor visit) {
  // Each may hold a payload.
  Scan([&](const Rows& row) { return visit(row.Bytes(0), CheckedBytes(row, 1, "schedules")); },
       {16, 256},
       "SELECT name, schedule, checksum FROM schedules WHERE name >= $1 ORDER BY name LIMIT $2",
       from);
}

void Snapshot::Fill(ImageSet& images) {
  const Integers partitions = Integers::Of(images.partitions());
  images.SetLastTick(Begun().Row("SELECT last_tick FROM written").Integer(0));
  Rows rows = database_.Query("SELECT id, epoch FROM partitions WHERE id = ANY($1)", partitions);
  while (rows.Next()) images.SetEpoch(rows.Integer(0), rows.Integer(1));
  rows = database_.Query(
      "SELECT partition_id, kind, status, tier, jobs FROM tallies WHERE partition_id = ANY($1)",
      partitions);
  while (rows.Next()) {
    images.AddTally(rows.Integer(0), rows.Bytes(1), rows.Integer(2), rows.Integer(3),
                    rows.Integer(4));
  }
  rows = database_.Query(
      "SELECT partition_id, sender, receipts FROM receipts WHERE partition_id = ANY($1)",
      partitions);
  while (rows.Next()) images.AddReceipts(rows.Integer(0), rows.Integer(1), rows.Bytes(2));
  rows = database_.Query(
      "SELECT partition_id, sender, sequence FROM marks WHERE partition_id = ANY($1)", partitions);
  while (rows.Next()) images.AddHighWaterMark(rows.Integer(0), rows.Integer(1), rows.Integer(2));

  // A byte for each partition, which is 1 for those that are wanted.
  std::string wanted(kPartitionCount, '\0');
  for (const Partition partition : images.partitions()) wanted[partition] = 1;
  Scan(
      [&](const Rows& row) {
        images.AddFingerprint(row.Integer(1), row.Integer(0));
        return true;
      },
      {65'536, 65'536},
      "SELECT id, fingerprint FROM jobs WHERE fingerprint IS NOT NULL AND id >= $1 "
      "AND get_byte($3, (id & 255)::int) = 1 ORDER BY id LIMIT $2",
      uint64_t{0}, wanted);
  Scan(
      [&](const Rows& row) {
        images.AddBlockFingerprints(row.Integer(0), row.Bytes(1));
        return true;
      },
      {1024, 1024},
      "SELECT id, fingerprints FROM packs WHERE fingerprints IS NOT NULL AND id >= $1 "
      "ORDER BY id LIMIT $2",
      uint64_t{0});
  Scan(
      [&](const Rows& row) {
        images.AddOutboxMessage(row.Integer(0), CheckedBytes(row, 1, "outbox"));
        return true;
      },
      {1024, 1024},
      "SELECT id, letter, checksum FROM outbox WHERE id >= $1 "
      "AND get_byte($3, (id & 255)::int) = 1 ORDER BY id LIMIT $2",
      uint64_t{0}, wanted);
}

}  // namespace gyre::postgres
