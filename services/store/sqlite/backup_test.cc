#include "services/store/sqlite/backup.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/store/sqlite/io/database.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/maintenance.h"

namespace gyre::sqlite {
namespace {

using ::testing::HasSubstr;

// The tables and three journals each hold one more number.
class BackupTest : public ::testing::Test {
 protected:
  BackupTest() {
    fs::create_directories(store_);
    EXPECT_EQ(PrepareSqliteStore(store_), absl::OkStatus());
    for (uint64_t incarnation = 1; incarnation <= 3; ++incarnation) {
      JournalWriter(store_, incarnation).Append(1, "", 0);
      Open(store_ / kTablesFile).Run("INSERT INTO incarnations VALUES(?, '', 0)", incarnation);
    }
    for (const std::string& file : files_) {
      Open(store_ / file).Script("CREATE TABLE t(n); INSERT INTO t VALUES(0)");
    }
  }
  ~BackupTest() override { fs::remove_all(root_); }

  absl::StatusOr<uint64_t> BackUp(const fs::path& folder) {
    return BackUpSqliteStore(store_, folder, [] { return false; });
  }

  static Database Open(const fs::path& file) {
    const bool checked = file.filename() == kTablesFile;
    return {file, Database::Mode::kMustExist,
            checked ? Database::Pages::kChecked : Database::Pages::kUnchecked};
  }

  static uint64_t NumberIn(const fs::path& file) { return Open(file).Integer("SELECT n FROM t"); }

  static auto Entries(const fs::path& folder) {
    return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
  }

  const fs::path root_ = fs::path(::testing::TempDir()) / "backup_test";
  const fs::path store_ = root_ / "store";
  const std::vector<std::string> files_ = {JournalPath("", 1), JournalPath("", 2),
                                           JournalPath("", 3), kTablesFile};
};

TEST_F(BackupTest, IsOfOneInstantWhileCommitsGoOn) {
  std::atomic<uint64_t> committed = 0;
  // At any instant, the journals hold three numbers in a row.
  const std::jthread writer([&](const std::stop_token& stop) {
    std::vector<std::unique_ptr<Database>> journals;
    for (int i = 0; i < 3; ++i) {
      journals.push_back(
          std::make_unique<Database>(store_ / files_[i], Database::Mode::kMustExist));
      journals.back()->Script("PRAGMA synchronous = OFF");
    }
    for (uint64_t n = 1; !stop.stop_requested(); committed = n++) {
      journals[n % 3]->Run("UPDATE t SET n = ?", n);
    }
  });
  for (int i = 0; i < 20; ++i) {
    const uint64_t before = committed + 3;
    while (committed < before) std::this_thread::yield();
    const fs::path copy = root_ / absl::StrCat("copy", i);
    ASSERT_EQ(BackUp(copy).status(), absl::OkStatus());
    const auto [low, high] = std::minmax(
        {NumberIn(copy / files_[0]), NumberIn(copy / files_[1]), NumberIn(copy / files_[2])});
    EXPECT_EQ(high - low, 2);
    EXPECT_GE(high, before);
  }
}

TEST_F(BackupTest, CopyingHoldsUpNoCommitAndShowsNone) {
  Database tables = Open(store_ / kTablesFile);
  tables.Script("CREATE TABLE bulk(b); INSERT INTO bulk VALUES(zeroblob(10000000))");
  Database journal(store_ / files_[0], Database::Mode::kMustExist);
  const fs::path copy = root_ / "copy";
  const absl::StatusOr<uint64_t> bytes = BackUpSqliteStore(store_, copy, [&] {
    EXPECT_FALSE(fs::exists(copy));
    tables.Run("UPDATE t SET n = n + 1");
    journal.Run("UPDATE t SET n = n + 1");
    return false;
  });
  ASSERT_EQ(bytes.status(), absl::OkStatus());
  EXPECT_GT(*bytes, 10'000'000);
  EXPECT_EQ(VerifySqliteStore(copy).value().uncheckpointed_commits, 3);
  EXPECT_GT(NumberIn(store_ / kTablesFile), 4);
  for (const std::string& file : files_) EXPECT_EQ(NumberIn(copy / file), 0);
}

TEST_F(BackupTest, TakesAnEmptyFolderAndKeepsItPrivate) {
  fs::create_directory(root_ / "empty");
  ASSERT_EQ(BackUp(root_ / "empty/").status(), absl::OkStatus());
  EXPECT_EQ(fs::status(root_ / "empty").permissions(), fs::perms::owner_all);
  EXPECT_EQ(BackUp(root_ / "new/").status(), absl::OkStatus());
  EXPECT_EQ(Entries(root_ / "new"), 10);
}

TEST_F(BackupTest, OverwritesNothing) {
  EXPECT_TRUE(absl::IsAlreadyExists(BackUp(store_).status()));
  EXPECT_TRUE(absl::IsAlreadyExists(BackUp(store_ / "gyre.db").status()));
  const fs::path taken_meanwhile = root_ / "copy";
  const auto take = [&] {
    fs::create_directories(taken_meanwhile / "precious");
    return false;
  };
  EXPECT_FALSE(BackUpSqliteStore(store_, taken_meanwhile, take).ok());
  EXPECT_EQ(Entries(taken_meanwhile), 1);
  EXPECT_EQ(Entries(root_), 2);
}

TEST_F(BackupTest, AFailureLeavesNothingAndSaysWhy) {
  const auto reason = [](const absl::StatusOr<uint64_t>& result) {
    return std::string(result.status().message());
  };
  EXPECT_THAT(reason(BackUp("copy")), HasSubstr("not an absolute path"));
  EXPECT_THAT(reason(BackUp(root_ / "no/copy")), HasSubstr("does not exist"));
  EXPECT_THAT(reason(BackUpSqliteStore(store_, root_ / "copy", [] { return true; })),
              HasSubstr("cancelled"));
  EXPECT_EQ(Entries(root_), 1);
}

}  // namespace
}  // namespace gyre::sqlite
