#include "services/store/sqlite/backup.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <chrono>
#include <climits>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/text.h"
#include "services/store/sqlite/clock_file.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/io/database.h"
#include "services/store/sqlite/io/position_file.h"
#include "services/store/sqlite/journal.h"

namespace gyre {
namespace sqlite {
namespace {

constexpr int kPagesPerStep = 256;

// A busy kernel lets go of its journal for microseconds at a time, which SQLite's own waiting, in
// sleeps of up to 100 ms, would seldom hit.
constexpr absl::Duration kTryLockEvery = absl::Microseconds(20);
// A kernel that is frozen inside a commit must not hold up the others for long.
constexpr auto kLockPatience = std::chrono::seconds(5);

// One file as it was when this was made.
class FileSnapshot {
 public:
  // `position` is a query for the number of its last commit. A transaction begins with its first
  // read.
  FileSnapshot(const fs::path& file, Database::Pages pages, const char* position)
      : name_(file.filename()),
        pages_(pages),
        database_(file, Database::Mode::kMustExist, pages),
        reading_(database_, Transaction::Mode::kRead),
        position_(database_.Integer(position)) {}

  Database& database() { return database_; }

  void CopyInto(const fs::path& folder, const std::function<bool()>& cancelled) {
    {
      Database copy(folder / name_, Database::Mode::kCreate, pages_);
      copy.CheckpointOnClose();
      copy.Script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
      sqlite3_backup* backup =
          sqlite3_backup_init(copy.connection(), "main", database_.connection(), "main");
      if (backup == nullptr) copy.Check(sqlite3_errcode(copy.connection()));
      int code = SQLITE_OK;
      while (code == SQLITE_OK && !cancelled()) code = sqlite3_backup_step(backup, kPagesPerStep);
      copy.Check(sqlite3_backup_finish(backup));
      if (code != SQLITE_DONE) throw StoreError("it was cancelled");
    }
    PositionFile::Create(folder / name_, position_);
  }

 private:
  const fs::path name_;
  const Database::Pages pages_;
  Database database_;
  const Transaction reading_;
  const uint64_t position_;
};

// Holds off every commit to one journal.
class JournalLock {
 public:
  explicit JournalLock(const fs::path& file) : database_(file, Database::Mode::kMustExist) {
    sqlite3_busy_handler(database_.connection(), TryAgain, this);
    database_.Run("BEGIN IMMEDIATE");
  }

 private:
  static int TryAgain(void* self, int) {
    absl::SleepFor(kTryLockEvery);
    return std::chrono::steady_clock::now() < static_cast<JournalLock*>(self)->deadline_ ? 1 : 0;
  }

  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + kLockPatience;
  Database database_;
};

// Nothing is written while these are taken. Were they of different instants, a follow-up could have
// left its outbox in one journal and not have arrived in another.
std::deque<FileSnapshot> TakeSnapshots(const fs::path& store) {
  // It holds off checkpoints, and the coming and going of journals.
  const File lock_file = WriteLock::Open(store);
  const WriteLock write_lock(lock_file);

  std::deque<FileSnapshot> snapshots;
  snapshots.emplace_back(store / kTablesFile, Database::Pages::kChecked,
                         "SELECT position FROM totals");
  const JournalList journals = ListJournals(snapshots.back().database());
  std::deque<JournalLock> locks;
  for (const auto& journal : journals) locks.emplace_back(JournalPath(store, journal.first));
  for (const auto& journal : journals) {
    snapshots.emplace_front(JournalPath(store, journal.first), Database::Pages::kUnchecked,
                            "SELECT max(position) FROM commits");
  }
  return snapshots;
}

absl::Status CheckTarget(const fs::path& target, const std::string& name) {
  if (!fs::is_directory(target.parent_path())) {
    return absl::FailedPreconditionError(
        absl::StrCat("the folder above ", name, " does not exist"));
  }
  if (!fs::exists(fs::symlink_status(target))) return absl::OkStatus();
  if (!fs::is_directory(target) || !fs::is_empty(target)) {
    return absl::AlreadyExistsError(
        absl::StrCat(name, " exists and is not an empty folder; a backup overwrites nothing"));
  }
  struct stat own {};
  struct stat above {};
  if (stat(target.c_str(), &own) == 0 && stat(target.parent_path().c_str(), &above) == 0 &&
      own.st_dev != above.st_dev) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " is a mount point; name a new folder inside it"));
  }
  return absl::OkStatus();
}

uint64_t BackUp(const fs::path& store, const fs::path& target,
                const std::function<bool()>& cancelled) {
  std::string partial = target.parent_path() / ".gyre-partial-backup-XXXXXX";
  if (mkdtemp(partial.data()) == nullptr) ThrowErrno(target.parent_path());
  const absl::Cleanup remove_partial = [&] {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
  };
  // The journals come first, and each is let go at once: a file's log grows while it is being read.
  for (auto snapshots = TakeSnapshots(store); !snapshots.empty(); snapshots.pop_front()) {
    snapshots.front().CopyInto(partial, cancelled);
  }
  // After the snapshots, so that the clock is behind none of their dates.
  if (fs::exists(store / kClockFile))
    fs::copy_file(store / kClockFile, fs::path(partial) / kClockFile);
  BeginFormatFile(partial);
  uint64_t bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(partial)) {
    File(file).Sync();
    bytes += file.file_size();
  }
  FinishFormatFile(partial);
  // It replaces an empty folder, and nothing else.
  if (rename(partial.c_str(), target.c_str()) != 0) ThrowErrno(target);
  File(target.parent_path()).Sync();
  return bytes;
}

}  // namespace
}  // namespace sqlite

absl::StatusOr<uint64_t> BackUpSqliteStore(const std::string& store, const std::string& folder,
                                           const std::function<bool()>& cancelled) {
  if (!folder.starts_with('/') || folder.size() > PATH_MAX ||
      folder.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("the backup's folder ", Quoted(folder), " is not an absolute path"));
  }
  const std::string name = absl::StrCat("\"", Printable(folder), "\"");
  try {
    std::filesystem::path target = std::filesystem::weakly_canonical(folder);
    if (!target.has_filename()) target = target.parent_path();
    if (absl::Status status = sqlite::CheckTarget(target, name); !status.ok()) return status;
    return sqlite::BackUp(std::filesystem::absolute(store), target, cancelled);
  } catch (const std::runtime_error& error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot back up to ", name, ": ", Printable(error.what())));
  }
}

}  // namespace gyre
