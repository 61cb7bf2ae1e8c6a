#include "services/store/sqlite/journal.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace gyre::sqlite {
namespace {

constexpr std::string_view kPrefix = "journal-";

// The smallest commit writes a whole page, and the largest makes two system calls for each.
constexpr size_t kJournalPageBytes = 8192;
// A log is extended once in this many commits, by enough for as many small ones. The first time is
// not at its start, which a kernel that is idle or short-lived would pay for in vain.
constexpr uint64_t kCommitsPerExtension = 128;
constexpr size_t kExtensionBytes = kCommitsPerExtension * kJournalPageBytes * 5 / 4;

// The incarnations that have any file in `folder`, once for each.
std::vector<uint64_t> JournalFiles(const fs::path& folder) {
  std::vector<uint64_t> incarnations;
  for (const auto& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    const uint64_t incarnation = std::strtoull(name.c_str() + kPrefix.size(), nullptr, 16);
    if (name.starts_with(JournalPath("", incarnation).string())) {
      incarnations.push_back(incarnation);
    }
  }
  return incarnations;
}

PositionFile NewPositionFile(const fs::path& database) {
  PositionFile::Create(database, 0);
  return PositionFile(database);
}

}  // namespace

JournalList ListJournals(Database& tables) {
  JournalList journals;
  Rows rows = tables.Query("SELECT id, folded FROM incarnations");
  while (rows.Next()) journals[rows.Integer(0)] = rows.Integer(1);
  return journals;
}

fs::path JournalPath(const fs::path& folder, uint64_t incarnation) {
  return folder / absl::StrFormat("%s%016x.db", std::string(kPrefix), incarnation);
}

bool HasJournalFiles(const fs::path& folder) { return !JournalFiles(folder).empty(); }

void RemoveJournalsBut(const fs::path& folder, const JournalList& kept) {
  for (const uint64_t incarnation : JournalFiles(folder)) {
    if (!kept.contains(incarnation)) RemoveDatabase(JournalPath(folder, incarnation));
  }
}

JournalWriter::JournalWriter(const fs::path& folder, uint64_t incarnation)
    : incarnation_(incarnation),
      database_(JournalPath(folder, incarnation), Database::Mode::kCreate),
      position_(NewPositionFile(database_.path())) {
  database_.UseWriteAheadLog(kJournalPageBytes);
  database_.Script(
      "CREATE TABLE commits(position INTEGER PRIMARY KEY, format INTEGER NOT NULL, "
      "checksum INTEGER NOT NULL, record BLOB NOT NULL)");
  // SQLite does this too, but ignores a failure.
  File(folder).Sync();
}

void JournalWriter::Append(uint64_t position, std::string_view commit, uint64_t checkpointed) {
  const JournalRecord record = JournalRecord::Of(incarnation_, position, commit);
  Transaction transaction(database_, Transaction::Mode::kWrite);
  if (position % kCommitsPerExtension == kCommitsPerExtension / 4) ExtendLog(position);
  if (checkpointed > deleted_)
    database_.Run("DELETE FROM commits WHERE position <= ?", checkpointed);
  database_.Run("INSERT INTO commits VALUES(?, ?, ?, ?)", position, record.format, record.checksum,
                commit);
  transaction.Commit();
  position_.Write(position);
  deleted_ = checkpointed;
}

// A flush that makes a file longer must also commit the file system's own journal. So until the log
// has its full size, it is extended ahead of the commits, which then write over zeros. SQLite takes
// zeros for the log's end. This commit's flush covers them.
void JournalWriter::ExtendLog(uint64_t position) const {
  const fs::path log = LogOf(database_.path());
  const size_t size = fs::file_size(log);
  // Commits that are larger than a page or two outrun this, and gain little from it.
  const size_t wanted =
      std::min(kLogBytes, (position / kCommitsPerExtension + 2) * kExtensionBytes);
  if (size >= wanted) return;
  File(log, O_WRONLY).Write(static_cast<off_t>(size), std::string(wanted - size, '\0'));
}

JournalReader::JournalReader(const fs::path& folder, uint64_t incarnation, uint64_t format)
    : incarnation_(incarnation),
      format_(format),
      database_(JournalPath(folder, incarnation), Database::Mode::kInspect) {}

uint64_t JournalReader::Read(uint64_t after, uint64_t through, size_t max_bytes,
                             NetEffect& effect) {
  Rows rows =
      database_.Query(format_ == 1 ? "SELECT position, 1, 0, record FROM commits "
                                     "WHERE position > ? AND position <= ? ORDER BY position"
                                   : "SELECT position, format, checksum, record FROM commits "
                                     "WHERE position > ? AND position <= ? ORDER BY position",
                      after, through);
  uint64_t position = after;
  while (effect.encoded_bytes < max_bytes && rows.Next()) {
    const JournalRecord record{incarnation_, rows.Integer(0), rows.Integer(1), rows.Integer(2),
                               rows.Bytes(3)};
    if (const std::string fault = record.AddTo(effect, ++position); !fault.empty()) {
      database_.Damaged(fault);
    }
  }
  return position;
}

uint64_t JournalReader::ReadRest(uint64_t after, RunVisitor visit, size_t max_run_bytes) {
  while (true) {
    NetEffect effect;
    const uint64_t reached =
        Read(after, std::numeric_limits<int64_t>::max(), max_run_bytes, effect);
    if (reached == after) break;
    visit(effect, reached);
    after = reached;
  }
  if (format_ > 1) PositionFile(database_.path()).Check(after);
  return after;
}

}  // namespace gyre::sqlite
