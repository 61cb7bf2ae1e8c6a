#include "services/store/sqlite/tables/snapshot.h"

#include "services/store/read/images.h"

namespace gyre::sqlite {
namespace {

void VisitJobs(Rows rows, Tables::JobVisitor visit) {
  while (rows.Next() && visit(Tables::JobRow::Of(rows))) {
  }
}

void VisitBlocks(Rows rows, Tables::BlockVisitor visit) {
  while (rows.Next() && visit(Tables::Block::Of(rows))) {
  }
}

}  // namespace

void Snapshot::ReadJobs(std::span<const JobId> ids, size_t max_bytes, RecordVisitor visit) {
  for (size_t i = 0, bytes = 0; i < ids.size() && bytes <= max_bytes; ++i) {
    Rows rows = database_.Query("SELECT record FROM jobs WHERE id = ?", ids[i]);
    if (!rows.Next()) continue;
    bytes += rows.Bytes(0).size();
    visit(i, rows.Bytes(0));
  }
}

void Snapshot::FindRuns(std::span<const JobId> ids, IdVisitor visit) {
  for (size_t i = 0; i < ids.size(); ++i) {
    Rows rows = database_.Query(
        "SELECT id, line FROM jobs WHERE id BETWEEN ? AND ? AND id & 255 = ? "
        "ORDER BY id DESC LIMIT 1",
        EarliestRunWith(ids[i]), ids[i], PartitionOf(ids[i]));
    if (rows.Next() && rows.Bytes(1).starts_with(kRunQueuePrefix)) visit(i, rows.Integer(0));
  }
}

void Snapshot::ReadActors(std::span<internal::ActorRecord* const> actors,
                          uint64_t max_state_bytes) {
  for (internal::ActorRecord* actor : actors) {
    Rows rows = database_.Query(
        "SELECT backlog, version, length(state) <= ?1, "
        "CASE WHEN length(state) <= ?1 THEN state END FROM actors WHERE kind = ?2 AND key = ?3",
        max_state_bytes, actor->kind(), actor->key());
    if (!rows.Next()) continue;
    actor->set_backlog(rows.Integer(0));
    actor->set_version(rows.Integer(1));
    rows.Integer(2) != 0 ? actor->set_state(std::string(rows.Bytes(3))) : actor->clear_state();
  }
}

void Snapshot::ReadBlock(uint64_t id, BytesVisitor visit) {
  Rows rows = database_.Query("SELECT pack FROM packs WHERE id = ?", id);
  if (rows.Next()) visit(rows.Bytes(0));
}

void Snapshot::ReadHistory(const HistoryLookup& lookup, size_t max_bytes, RowVisitor visit) {
  Rows rows = database_.Query(
      "SELECT key, value FROM histories WHERE job = ? AND key >= ? AND key < ? ORDER BY key LIMIT "
      "?",
      lookup.job, lookup.from, lookup.to, lookup.limit);
  for (size_t bytes = 0; bytes <= max_bytes && rows.Next(); bytes += rows.Bytes(1).size()) {
    visit(rows.Bytes(0), rows.Bytes(1));
  }
}

JobId Snapshot::ReadHead(const HeadLookup& actor) {
  Rows rows = database_.Query("SELECT head FROM actors WHERE kind = ? AND key = ? AND backlog > 0",
                              actor.kind, actor.key);
  return rows.Next() ? rows.Integer(0) : 0;
}

std::optional<Tables::Block> Snapshot::LastBlock(JobId earliest, JobId latest, JobId reaching) {
  Rows rows = database_.Query(
      "SELECT first_job, id, last_job FROM packs INDEXED BY packs_by_first "
      "WHERE first_job BETWEEN ? AND ? AND last_job >= ? ORDER BY first_job DESC LIMIT 1",
      earliest, latest, reaching);
  if (!rows.Next()) return {};
  return Block::Of(rows);
}

void Snapshot::ScanQueue(const std::string& name, SortKey from, size_t, SortKeyVisitor visit) {
  const auto scan = [&visit](Rows rows) {
    while (rows.Next()) {
      if (!visit({rows.Integer(0), rows.Integer(1)})) return false;
    }
    return true;
  };
  if (name == kExpiringQueue) {
    if (scan(database_.Query("SELECT expires, id FROM jobs INDEXED BY expiring_jobs "
                             "WHERE expires = ? AND id >= ? ORDER BY id",
                             from.order, from.job))) {
      scan(
          database_.Query("SELECT expires, id FROM jobs INDEXED BY expiring_jobs "
                          "WHERE expires > ? ORDER BY expires, id",
                          from.order));
    }
    return;
  }
  // In two steps, since SQLite would not seek to an id among many jobs that are due at one time.
  if (scan(database_.Query("SELECT rank, id FROM jobs INDEXED BY jobs_by_line "
                           "WHERE line = ? AND rank = ? AND id >= ? ORDER BY id",
                           name, from.order, from.job))) {
    scan(
        database_.Query("SELECT rank, id FROM jobs INDEXED BY jobs_by_line "
                        "WHERE line = ? AND rank > ? ORDER BY rank, id",
                        name, from.order));
  }
}

void Snapshot::ScanQueues(const std::string& from, const std::string& to, size_t limit,
                          QueueVisitor visit) {
  Rows rows = database_.Query(
      "SELECT line, rank, id FROM jobs INDEXED BY jobs_by_line WHERE line >= ? AND line < ? "
      "ORDER BY line, rank, id LIMIT ?",
      from, to, limit);
  while (rows.Next()) visit(rows.Bytes(0), {rows.Integer(1), rows.Integer(2)});
}

void Snapshot::ScanFlow(const std::string& from, const std::string& to, NamedVisitor visit) {
  // Salvage reads tables of format 1.
  if (database_.Integer("PRAGMA user_version") == 1) return;
  Rows rows = database_.Query("SELECT key, value FROM flow WHERE key >= ? AND key < ? ORDER BY key",
                              from, to);
  while (rows.Next() && visit(rows.Bytes(0), rows.Bytes(1))) {
  }
}

void Snapshot::ScanJobs(JobId from, bool ended, JobVisitor visit) {
  const char* sql = ended
                        ? "SELECT id, status, kind, key, line FROM jobs INDEXED BY ended_jobs "
                          "WHERE line = x'65' AND id >= ? ORDER BY id"
                        : "SELECT id, status, kind, key, line FROM jobs WHERE id >= ? ORDER BY id";
  VisitJobs(database_.Query(sql, from), visit);
}

void Snapshot::ScanJobsBack(JobId from, bool ended, JobVisitor visit) {
  const char* sql =
      ended ? "SELECT id, status, kind, key, line FROM jobs INDEXED BY ended_jobs "
              "WHERE line = x'65' AND id <= ? ORDER BY id DESC"
            : "SELECT id, status, kind, key, line FROM jobs WHERE id <= ? ORDER BY id DESC";
  VisitJobs(database_.Query(sql, from), visit);
}

// SQLite seeks by the time alone, which few jobs share.
void Snapshot::ScanEnded(const std::string& kind, v1::JobStatus status, SortKey from,
                         EndedVisitor visit) {
  const auto scan = [&visit](Rows rows) {
    while (rows.Next() && visit(JobRow::Of(rows), rows.Integer(5))) {
    }
  };
  if (kind.empty()) {
    return scan(database_.Query(
        "SELECT id, status, kind, key, line, rank FROM jobs INDEXED BY jobs_by_line "
        "WHERE line = x'65' AND (rank, id) <= (?, ?) ORDER BY rank DESC, id DESC",
        from.order, from.job));
  }
  scan(database_.Query(
      "SELECT id, status, kind, key, line, rank FROM jobs INDEXED BY ended_by_kind WHERE line = "
      "x'65' AND kind = ? AND status = ? AND (rank, id) <= (?, ?) ORDER BY rank DESC, id DESC",
      kind, status, from.order, from.job));
}

void Snapshot::ScanBlocks(JobId earliest, JobId latest, JobId reaching, BlockVisitor visit) {
  VisitBlocks(
      database_.Query("SELECT first_job, id, last_job FROM packs INDEXED BY packs_by_first "
                      "WHERE first_job BETWEEN ? AND ? AND last_job >= ? ORDER BY first_job",
                      earliest, latest, reaching),
      visit);
}

void Snapshot::ScanBlocksBack(JobId latest, BlockVisitor visit) {
  VisitBlocks(database_.Query("SELECT first_job, id, last_job FROM packs INDEXED BY packs_by_first "
                              "WHERE first_job <= ? ORDER BY first_job DESC",
                              latest),
              visit);
}

void Snapshot::ScanActors(const HeadLookup& from, ActorVisitor visit) {
  Rows rows = database_.Query(
      "SELECT kind, key, length(state), version, backlog, head FROM actors "
      "WHERE (kind, key) >= (?, ?) ORDER BY kind, key",
      from.kind, from.key);
  while (rows.Next() && visit(Summary(rows.Bytes(0), rows.Bytes(1), rows.Integer(2),
                                      rows.Integer(3), rows.Integer(4), rows.Integer(5)))) {
  }
}

void Snapshot::ScanSchedules(const std::string& from, NamedVisitor visit) {
  Rows rows =
      database_.Query("SELECT name, schedule FROM schedules WHERE name >= ? ORDER BY name", from);
  while (rows.Next() && visit(rows.Bytes(0), rows.Bytes(1))) {
  }
}

void Snapshot::Fill(ImageSet& images) {
  images.SetLastTick(database_.Integer("SELECT last_tick FROM totals"));
  for (const Partition partition : images.partitions()) {
    images.SetEpoch(partition,
                    database_.Integer("SELECT epoch FROM partitions WHERE id = ?", partition));
    for (Rows rows = database_.Query(
             "SELECT kind, status, tier, jobs FROM tallies WHERE partition_id = ?", partition);
         rows.Next();) {
      images.AddTally(partition, rows.Bytes(0), rows.Integer(1), rows.Integer(2), rows.Integer(3));
    }
    for (Rows rows = database_.Query("SELECT sender, receipts FROM receipts WHERE partition_id = ?",
                                     partition);
         rows.Next();) {
      images.AddReceipts(partition, rows.Integer(0), rows.Bytes(1));
    }
    for (Rows rows = database_.Query("SELECT sender, sequence FROM marks WHERE partition_id = ?",
                                     partition);
         rows.Next();) {
      images.AddHighWaterMark(partition, rows.Integer(0), rows.Integer(1));
    }
  }
  Rows jobs = database_.Query(
      "SELECT fingerprint, id FROM jobs INDEXED BY jobs_with_fingerprints "
      "WHERE fingerprint IS NOT NULL");
  while (jobs.Next()) images.AddFingerprint(jobs.Integer(0), jobs.Integer(1));
  Rows blocks = database_.Query(
      "SELECT id, fingerprints FROM packs INDEXED BY packs_with_fingerprints "
      "WHERE fingerprints IS NOT NULL");
  while (blocks.Next()) images.AddBlockFingerprints(blocks.Integer(0), blocks.Bytes(1));
  Rows outbox_messages = database_.Query("SELECT id, letter FROM outbox ORDER BY id");
  while (outbox_messages.Next())
    images.AddOutboxMessage(outbox_messages.Integer(0), outbox_messages.Bytes(1));
}

}  // namespace gyre::sqlite
