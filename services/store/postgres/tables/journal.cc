#include "services/store/postgres/tables/journal.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/format.h"
#include "services/store/journal/record.h"

namespace gyre::postgres {
namespace {

[[noreturn]] void ThrowJournalDamaged(uint64_t incarnation, const std::string& how) {
  Database::Damaged(absl::StrCat("in gyre.commits, for incarnation ", incarnation, ", ", how));
}

}  // namespace

uint64_t ReadJournal(Database& database, uint64_t incarnation, uint64_t after, uint64_t appended,
                     NetEffect& effect, uint64_t through) {
  Rows rows = database.Query(R"sql(
      SELECT position, format, checksum, record FROM (
        SELECT *, sum(length(record)) OVER (ORDER BY position) - length(record) AS before
        FROM commits WHERE incarnation = $1 AND position > $2 AND position <= $4) AS waiting
      WHERE before < $3 ORDER BY position)sql",
                             incarnation, after, kMaxCheckpointBytes, through);
  if (rows.count() == 0 && after < appended) {
    ThrowJournalDamaged(incarnation, absl::StrCat("commit ", after + 1, " is missing"));
  }
  uint64_t position = after;
  while (rows.Next()) {
    const JournalRecord record{incarnation, rows.Integer(0), rows.Integer(1), rows.Integer(2),
                               rows.Bytes(3)};
    if (const std::string fault = record.AddTo(effect, ++position); !fault.empty()) {
      ThrowJournalDamaged(incarnation, fault);
    }
  }
  return position;
}

uint64_t ReadAllJournals(Database& database, absl::FunctionRef<void(uint64_t, NetEffect&)> visit) {
  uint64_t records = 0;
  Rows journals = database.Query(
      "SELECT id, folded, appended FROM incarnations JOIN journals ON incarnation = id");
  while (journals.Next()) {
    for (uint64_t after = journals.Integer(1);;) {
      NetEffect run;
      const uint64_t reached =
          ReadJournal(database, journals.Integer(0), after, journals.Integer(2), run);
      if (reached == after) break;
      visit(journals.Integer(0), run);
      records += reached - after;
      after = reached;
    }
  }
  return records;
}

}  // namespace gyre::postgres
