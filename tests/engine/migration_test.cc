// Cuts short the migration of a format 1 store at every step. tests/e2e/old_stores_test.py shows
// that one which runs to its end loses nothing, and here every other must come to the same.

#include <sqlite3.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "services/store/sqlite/maintenance.h"
#include "tests/engine/platter.h"
#include "tests/engine/scratch_store.h"

namespace gyre {
namespace {

namespace fs = std::filesystem;

using Rows = std::vector<std::vector<std::string>>;

Rows Select(const fs::path& file, const std::string& sql) {
  sqlite3* database = nullptr;
  sqlite3_stmt* statement = nullptr;
  sqlite3_open_v2(file.c_str(), &database, SQLITE_OPEN_READWRITE, nullptr);
  EXPECT_EQ(sqlite3_prepare_v2(database, sql.c_str(), -1, &statement, nullptr), SQLITE_OK) << sql;
  Rows rows;
  while (sqlite3_step(statement) == SQLITE_ROW) {
    std::vector<std::string>& row = rows.emplace_back();
    for (int i = 0; i < sqlite3_column_count(statement); ++i) {
      // The time of the checkpoint.
      if (std::string(sqlite3_column_name(statement, i)) == "used_us") continue;
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, i));
      row.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, i));
    }
  }
  sqlite3_finalize(statement);
  sqlite3_close(database);
  return rows;
}

class MigrationTest : public testing::Test {
 protected:
  MigrationTest() { Unpack(); }

  void Unpack() {
    Wreck().Restore(folder_);
    const std::string command =
        "tar -xf tests/e2e/old_stores/format1/sqlite.tar.xz --no-same-owner --strip-components=1 "
        "-C " +
        folder_.string();
    // NOLINTNEXTLINE(bugprone-command-processor): the words are the test's own.
    ASSERT_EQ(std::system(command.c_str()), 0);
  }

  std::map<std::string, Rows> MigrateAndRead() {
    std::map<std::string, Rows> tables;
    EXPECT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
    EXPECT_EQ(VerifySqliteStore(folder_).status(), absl::OkStatus());
    const fs::path file = folder_ / "tables.db";
    for (const auto& name : Select(file, "SELECT name FROM sqlite_schema WHERE type = 'table'")) {
      tables[name[0]] = Select(file, "SELECT * FROM " + name[0]);
    }
    return tables;
  }

  void ExpectSameAsUndisturbed(Platter& disk) {
    disk.StopWatching();
    Unpack();
    const auto expected = MigrateAndRead();
    ASSERT_EQ(expected.at("outbox").size(), 4);
    for (size_t i = 0; i < disk.wrecks.size(); ++i) {
      disk.wrecks[i].Restore(folder_);
      ASSERT_TRUE(MigrateAndRead() == expected) << "wreck " << i;
    }
  }

  const ScratchStore store_;
  const fs::path folder_ = store_.place();
};

TEST_F(MigrationTest, GivesTheSchemaOfANewStore) {
  const std::string schema =
      "SELECT type, name, replace(replace(sql, char(10), ''), ' ', '') FROM sqlite_schema "
      "ORDER BY name";
  MigrateAndRead();
  const Rows migrated = Select(folder_ / "tables.db", schema);
  Wreck().Restore(folder_);
  ASSERT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
  EXPECT_EQ(migrated, Select(folder_ / "tables.db", schema));
}

TEST_F(MigrationTest, SurvivesAKillAtEachWrite) {
  Platter disk(folder_);
  disk.kill_at_changes = true;
  ASSERT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
  ASSERT_GT(disk.wrecks.size(), 50);
  ExpectSameAsUndisturbed(disk);
}

TEST_F(MigrationTest, SurvivesAPowerCutAtEachFlush) {
  Platter disk(folder_);
  disk.cut_power_at_flushes = true;
  ASSERT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
  ASSERT_GT(disk.wrecks.size(), 10);
  ExpectSameAsUndisturbed(disk);
}

TEST_F(MigrationTest, SurvivesEachFlushFailingAndThenAPowerCut) {
  for (int failing = 0;; ++failing) {
    SCOPED_TRACE(failing);
    Unpack();
    Platter disk(folder_);
    disk.failing_flush = failing;
    PrepareSqliteStore(folder_).IgnoreError();
    if (failing >= disk.flushes) {
      EXPECT_GT(failing, 1);
      return;
    }
    ASSERT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
    disk.CutPower();
    ExpectSameAsUndisturbed(disk);
  }
}

}  // namespace
}  // namespace gyre
