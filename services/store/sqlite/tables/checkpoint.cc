#include "services/store/sqlite/tables/checkpoint.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "services/protocol/records.h"
#include "services/store/checkpoint/block_eraser.h"
#include "services/store/checkpoint/job_changes.h"

namespace gyre::sqlite {
namespace {

std::vector<std::string_view> TakeRows(Database& database, NetEffect& effect,
                                       std::span<const IdRange> ranges) {
  std::vector<std::string_view> records;
  std::vector<JobId> ids;
  // Several ranges may lie in one row.
  std::array<JobId, kPartitionCount> last_taken{};
  for (const auto& [first, last] : ranges) {
    JobId& taken = last_taken[PartitionOf(first)];
    const size_t start = ids.size();
    // Backwards, as far as the row that holds the first job.
    Rows rows = database.Query(
        "SELECT id, record FROM jobs WHERE id BETWEEN ? AND ? AND id & 255 = ? ORDER BY id DESC",
        std::max(EarliestRunWith(first), taken + 1), last, PartitionOf(first));
    while (rows.Next()) {
      ids.push_back(rows.Integer(0));
      records.push_back(effect.Keep(rows.Bytes(1)));
      taken = ids[start];
      if (ids.back() <= first) break;
    }
  }
  for (const JobId id : ids) database.Run("DELETE FROM jobs WHERE id = ?", id);
  return records;
}

void WriteRow(Database& database, const JobRow& row) {
  // Tables of format 1, which are written once more before they are migrated, have no `expires`.
  database.Run(
      "INSERT INTO jobs(id, line, rank, status, kind, key, fingerprint, record) "
      "VALUES(?, ?, ?, ?, ?, ?, CASE WHEN ? THEN ? END, ?)",
      row.jobs.first(), row.queue, row.sort_key.order, row.status, row.kind, row.key,
      row.fingerprint.has_value(), row.fingerprint.value_or(0), row.jobs.Record());
  if (!row.expires_us.has_value()) return;
  database.Run("UPDATE jobs SET expires = ? WHERE id = ?", *row.expires_us, row.jobs.first());
}

// If a statement could abort halfway, SQLite copies each page that it changes to a temporary file.
// OR FAIL spares that, unless the statement calls a function. Any error undoes the whole
// checkpoint.
void WriteBlock(Database& database, const BlockRow& row) {
  database.Run("UPDATE OR FAIL totals SET last_pack = last_pack + 1, succeeded = succeeded + ?",
               row.jobs);
  database.Run(
      "INSERT OR FAIL INTO packs SELECT last_pack, ?1, ?2, ?3, ?4, "
      "CASE WHEN ?5 != x'' THEN ?5 END, ?6 FROM totals",
      row.first_job, row.last_job, row.finished_us, row.jobs, row.fingerprints, row.block);
  for (const JobId job : row.histories) {
    database.Run("INSERT INTO archived_histories VALUES(?, ?)", row.first_job, job);
  }
}

void EraseFromBlocks(Database& database, const BlockEraser& eraser) {
  std::vector<uint64_t> blocks;
  for (const auto& [from, to] : eraser.Starts()) {
    Rows rows = database.Query(
        "SELECT id, first_job, last_job FROM packs INDEXED BY packs_by_first "
        "WHERE first_job BETWEEN ? AND ?",
        from, to);
    while (rows.Next()) {
      if (eraser.MayConcern({rows.Integer(1), rows.Integer(2)})) blocks.push_back(rows.Integer(0));
    }
  }
  for (const uint64_t id : blocks) {
    std::optional<BlockEraser::Block> kept;
    if (Rows row = database.Query("SELECT fingerprints, pack FROM packs WHERE id = ?", id);
        row.Next()) {
      kept = eraser.Erase(row.Bytes(0), row.Bytes(1));
    }
    if (!kept.has_value()) continue;
    database.Run("UPDATE packs SET fingerprints = nullif(?, x''), pack = ? WHERE id = ?",
                 kept->fingerprints, kept->jobs, id);
  }
}

void WriteHistories(Database& database, const HistoryChanges& changes) {
  for (const auto& [job, from, to] : changes.erasures) {
    database.Run("DELETE FROM histories WHERE job = ? AND key >= ? AND key < ?", job, from, to);
  }
  for (const auto& [place, value] : changes.rows) {
    database.Run("INSERT INTO histories VALUES(?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3",
                 place.first, place.second, value);
  }
}

void WriteTallies(Database& database, const JobChanges& changes) {
  for (const auto& [tally, change] : changes.tallies) {
    const auto& [partition, kind, status, priority] = tally;
    database.Run(
        "INSERT INTO tallies VALUES(?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET jobs = jobs + ?5",
        partition, kind, status, priority, change);
    if (change > 0) continue;
    database.Run(
        "DELETE FROM tallies "
        "WHERE partition_id = ? AND kind = ? AND status = ? AND tier = ? AND jobs = 0",
        partition, kind, status, priority);
  }
}

void WriteActors(Database& database, const NetEffect& effect, const JobChanges& changes,
                 uint64_t format) {
  const auto delete_if_empty = [&database](const NetEffect::ActorName& name) {
    database.Run(
        "DELETE FROM actors WHERE kind = ? AND key = ? AND backlog = 0 AND length(state) = 0",
        name.first, name.second);
  };
  for (const auto& [name, state] : effect.SortedStates()) {
    database.Run(
        "INSERT INTO actors(kind, key, backlog, version, state) VALUES(?1, ?2, 0, ?3, ?4) "
        "ON CONFLICT DO UPDATE SET version = ?3, state = ?4",
        name.first, name.second, state.version, state.bytes);
    if (state.bytes.empty()) delete_if_empty(name);
  }
  for (const auto& [name, change] : changes.actors) {
    if (change.head != 0 && format > 1) {
      database.Run(
          "INSERT INTO actors VALUES(?1, ?2, ?3, 0, x'', ?4) "
          "ON CONFLICT DO UPDATE SET backlog = backlog + ?3, head = ?4",
          name.first, name.second, change.backlog, change.head);
    } else {
      database.Run(
          "INSERT INTO actors(kind, key, backlog, version, state) VALUES(?1, ?2, ?3, 0, x'') "
          "ON CONFLICT DO UPDATE SET backlog = backlog + ?3",
          name.first, name.second, change.backlog);
    }
    if (change.backlog < 0) delete_if_empty(name);
  }
}

void WriteReceipts(Database& database, const NetEffect& effect, absl::Time now) {
  for (const auto& [sender, receipts] : effect.receipts) {
    internal::ReceiptWindow window;
    if (Rows rows =
            database.Query("SELECT receipts FROM receipts WHERE partition_id = ? AND sender = ?",
                           sender.first, sender.second);
        rows.Next()) {
      rows.Decode(0, window);
    }
    for (const auto& [token, job, count] : receipts) Remember(window, token, job, count);
    // SQLite joins pages that are nearly empty after a deletion, but not when a row shrinks.
    if (window.sequences().empty()) {
      database.Run("DELETE FROM receipts WHERE partition_id = ? AND sender = ?", sender.first,
                   sender.second);
    }
    database.Run(
        "INSERT INTO receipts VALUES(?1, ?2, ?3, ?4) "
        "ON CONFLICT DO UPDATE SET used_us = ?3, receipts = ?4",
        sender.first, sender.second, StoredMicros(now), window.SerializeAsString());
  }
  for (const auto& [sender, sequence] : effect.high_water_marks) {
    database.Run("INSERT OR REPLACE INTO marks VALUES(?, ?, ?)", sender.first, sender.second,
                 sequence);
  }
}

PostdatedBlocks::ArchiveBlock FindBlock(Database& database, uint64_t after, uint64_t now_us) {
  Rows found = database.Query(
      "SELECT coalesce(id, last_pack + 1), coalesce(finished_us, ?2) FROM totals LEFT JOIN ("
      "SELECT id, finished_us FROM packs WHERE id > ?1 AND finished_us <= ?2 ORDER BY id LIMIT 1)",
      after, now_us);
  if (!found.Next()) database.Damaged("a row is missing");
  return {found.Integer(0), found.Integer(1)};
}

}  // namespace

void Apply(Database& database, NetEffect& effect, const Retention& retention, absl::Time now,
           uint64_t format) {
  const JobChanges changes(
      effect, [&](std::span<const IdRange> ranges) { return TakeRows(database, effect, ranges); });
  for (const JobRow& row : changes.rows) WriteRow(database, row);
  changes.ForEachBlock(retention, [&](const BlockRow& row) { WriteBlock(database, row); });
  EraseFromBlocks(database, BlockEraser(effect.erased));
  WriteTallies(database, changes);
  WriteActors(database, effect, changes, format);
  WriteHistories(database, effect.histories);
  WriteReceipts(database, effect, now);
  for (const auto& [id, message] : effect.outbox_messages) {
    if (!message.empty()) {
      database.Run("INSERT INTO outbox VALUES(?, ?)", id, message);
    } else {
      database.Run("DELETE FROM outbox WHERE id = ?", id);
    }
  }
  for (const auto& [name, schedule] : effect.schedules) {
    database.Run("DELETE FROM schedules WHERE name = ?", name);
    if (schedule.cron().empty()) continue;
    database.Run("INSERT INTO schedules VALUES(?, ?)", name, schedule.SerializeAsString());
  }
  for (const auto& [key, value] : effect.flow_rows) {
    value.has_value() ? database.Run("INSERT OR REPLACE INTO flow VALUES(?, ?)", key, *value)
                      : database.Run("DELETE FROM flow WHERE key = ?", key);
  }
  database.Run("UPDATE totals SET last_tick = max(last_tick, ?)", effect.last_tick);
}

bool HasExpiredBlock(Database& database, const Retention& retention, PostdatedBlocks& postdated,
                     absl::Time now) {
  const auto find = [&](uint64_t after, uint64_t now_us) {
    return FindBlock(database, after, now_us);
  };
  const uint64_t expired = postdated.ExpiredThrough(StoredMicros(now), find);
  return database
      .Query(
          "SELECT 1 FROM totals, packs "
          "WHERE id = last_expired_pack + 1 AND (finished_us < ? OR succeeded > ? OR id <= ?)",
          StoredMicros(now - retention.keep), std::min<uint64_t>(retention.keep_max, INT64_MAX),
          expired)
      .Next();
}

void ExpireBlocks(Database& database, const Retention& retention, PostdatedBlocks& postdated,
                  absl::Time now) {
  for (int i = 0; i < kMaxBlocksToExpire && HasExpiredBlock(database, retention, postdated, now);
       ++i) {
    database.Run(
        "UPDATE OR FAIL totals SET last_expired_pack = last_expired_pack + 1, "
        "succeeded = succeeded - (SELECT jobs FROM packs WHERE id = last_expired_pack + 1)");
    const JobId block =
        database.Integer("SELECT first_job FROM packs, totals WHERE id = last_expired_pack");
    database.Run("DELETE FROM packs WHERE id = (SELECT last_expired_pack FROM totals)");
    database.Run(
        "DELETE FROM histories WHERE job IN (SELECT job FROM archived_histories WHERE block = ?)",
        block);
    database.Run("DELETE FROM archived_histories WHERE block = ?", block);
  }
}

void ExpireReceipts(Database& database, absl::Time now) {
  database.Run("DELETE FROM receipts WHERE used_us < ?", StoredMicros(now - kKeepReceipts));
  database.Run("UPDATE receipts SET used_us = ?1 WHERE used_us > ?1", StoredMicros(now));
}

}  // namespace gyre::sqlite
