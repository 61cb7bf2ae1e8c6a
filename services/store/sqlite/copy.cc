#include "services/store/sqlite/copy.h"

#include <optional>
#include <utility>
#include <vector>

#include "services/store/sqlite/backend.h"
#include "services/store/sqlite/clock_file.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/schema.h"
#include "services/store/sqlite/tables/table_writer.h"

namespace gyre {
namespace sqlite {
namespace {

using copy::Table;

struct Statements {
  const char* read;
  const char* write;
};

Statements StatementsFor(Table table) {
  switch (table) {
    case Table::kTotals:
      return {"SELECT last_tick FROM totals", "UPDATE totals SET last_tick = ?"};
    case Table::kPartitions:
      return {"SELECT id, epoch FROM partitions", "UPDATE partitions SET epoch = ?2 WHERE id = ?1"};
    case Table::kTallies:
      return {"SELECT * FROM tallies", "INSERT INTO tallies VALUES(?, ?, ?, ?, ?)"};
    case Table::kJobs:
      return {"SELECT id, line, rank, status, kind, key, fingerprint, expires, record FROM jobs",
              "INSERT INTO jobs(id, line, rank, status, kind, key, fingerprint, expires, record) "
              "VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)"};
    case Table::kBlocks:
      return {
          "SELECT id - (SELECT last_expired_pack FROM totals), first_job, last_job, "
          "finished_us, jobs, fingerprints, pack FROM packs ORDER BY id",
          "INSERT INTO packs VALUES(?, ?, ?, ?, ?, nullif(?, x''), ?)"};
    case Table::kActors:
      return {"SELECT kind, key, backlog, version, head, state FROM actors ORDER BY kind, key",
              "INSERT INTO actors(kind, key, backlog, version, head, state) "
              "VALUES(?, ?, ?, ?, ?, ?)"};
    case Table::kHistories:
      return {"SELECT * FROM histories ORDER BY job, key", "INSERT INTO histories VALUES(?, ?, ?)"};
    case Table::kArchivedHistories:
      return {"SELECT * FROM archived_histories", "INSERT INTO archived_histories VALUES(?, ?)"};
    case Table::kReceipts:
      return {"SELECT * FROM receipts", "INSERT INTO receipts VALUES(?, ?, ?, ?)"};
    case Table::kOutbox:
      return {"SELECT * FROM outbox", "INSERT INTO outbox VALUES(?, ?)"};
    case Table::kHighWaterMarks:
      return {"SELECT * FROM marks", "INSERT INTO marks VALUES(?, ?, ?)"};
    case Table::kSchedules:
      return {"SELECT * FROM schedules", "INSERT INTO schedules VALUES(?, ?)"};
    case Table::kFlow:
      return {"SELECT * FROM flow", "INSERT INTO flow VALUES(?, ?)"};
  }
  return {};
}

class SqliteSource final : public copy::Source {
 public:
  explicit SqliteSource(const fs::path& folder)
      : tables_(folder / kTablesFile, Database::Mode::kInspect, Database::Pages::kChecked) {
    PositionFile(tables_.path()).Check(PositionOfTables(tables_));
  }

  JournalList Journals() { return ListJournals(tables_); }

  uint64_t CountJobs() override {
    return tables_.Integer(
        "SELECT succeeded + (SELECT coalesce(sum(jobs), 0) FROM tallies) FROM totals");
  }

  void Scan(const copy::Shape& shape, RowVisitor visit) override {
    std::vector<copy::Value> row(shape.columns.size());
    for (Rows rows = tables_.Query(StatementsFor(shape.table).read); rows.Next();) {
      for (int i = 0; std::cmp_less(i, row.size()); ++i) {
        row[i] = shape.columns[i] == 'b' ? copy::Value(rows.Bytes(i))
                 : rows.IsNull(i)        ? copy::Value()
                                         : copy::Value(rows.Integer(i));
      }
      visit(row);
    }
  }

 private:
  Database tables_;
};

std::unique_ptr<SqliteSource> OpenRecovered(const fs::path& folder) {
  RequireCurrentFormat(folder);
  if (fs::exists(folder / kClockFile)) {
    throw StoreError("it was made with --test-clock, so its dates may be in the future",
                     absl::StatusCode::kFailedPrecondition);
  }
  if (const JournalList journals = SqliteSource(folder).Journals(); !journals.empty()) {
    // A kernel that died as it started may have left an unlisted journal under the next number.
    RemoveJournalsBut(folder, journals);
    copy::Recover(OpenSqliteBackend(folder, journals.rbegin()->first + 1, copy::kKeepEverything),
                  [](uint64_t) { return true; });
  }
  return std::make_unique<SqliteSource>(folder);
}

// Nothing is flushed or logged until the end, since a copy that is cut short starts over.
class SqliteTarget final : public copy::Target {
 public:
  explicit SqliteTarget(fs::path folder) : folder_(std::move(folder)) {
    if (!IsUnfinishedCopy(folder_) && Examine(folder_) != Contents::kNoStore) {
      copy::RequireEmpty(*OpenRecovered(folder_));
    }
    BeginCopy(folder_);
    fs::remove(folder_ / kClockFile);
    BeginFormatFile(folder_);
    RemoveDatabase(folder_ / kTablesFile);
    CreateTables(tables_.emplace(folder_ / kTablesFile, Database::Mode::kCreate));
    tables_->Script(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768; BEGIN");
  }

  void Add(const copy::Shape& shape, copy::Row row) override {
    tables_->Run(StatementsFor(shape.table).write, row);
  }

  copy::Source& ReadBack() override {
    tables_->Script(
        "UPDATE totals SET (last_pack, succeeded) = "
        "(SELECT count(*), coalesce(sum(jobs), 0) FROM packs); COMMIT");
    tables_->UseWriteAheadLog();
    tables_->CloseWithoutLog();
    File(folder_ / kTablesFile).Sync();
    FinishStore(folder_);
    return written_.emplace(folder_);
  }

  void Finish() override {
    written_.reset();
    FinishCopy(folder_);
  }

 private:
  const fs::path folder_;
  std::optional<Database> tables_;
  std::optional<SqliteSource> written_;
};

}  // namespace
}  // namespace sqlite

std::unique_ptr<copy::Source> OpenSqliteSource(const std::string& folder) {
  return sqlite::OpenRecovered(std::filesystem::absolute(folder));
}

std::unique_ptr<copy::Target> OpenSqliteTarget(const std::string& folder) {
  return std::make_unique<sqlite::SqliteTarget>(std::filesystem::absolute(folder));
}

}  // namespace gyre
