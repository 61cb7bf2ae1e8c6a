// What a folder is taken for after a crash at an awkward moment.

#include <gtest/gtest.h>

#include <filesystem>

#include "services/store/sqlite/backend.h"
#include "services/store/sqlite/copy.h"
#include "services/store/sqlite/journal.h"
#include "services/store/sqlite/maintenance.h"
#include "services/store/sqlite/salvage.h"

namespace gyre::sqlite {
namespace {

class RecoveryTest : public ::testing::Test {
 protected:
  RecoveryTest() {
    fs::create_directories(store_);
    EXPECT_EQ(PrepareSqliteStore(store_), absl::OkStatus());
  }
  ~RecoveryTest() override { fs::remove_all(store_); }

  const fs::path store_ = fs::path(::testing::TempDir()) / "recovery_test";
};

TEST_F(RecoveryTest, ASalvageThatIsCutShortIsNotTakenForANewStore) {
  fs::remove(store_ / kFormatFile);
  // A folder in this file's place stops the salvage just before its end.
  const fs::path position = PositionOf(store_ / kTablesFile);
  fs::remove(position);
  fs::create_directory(position);
  ASSERT_FALSE(SalvageSqliteStore(store_).ok());
  fs::remove(position);

  EXPECT_TRUE(absl::IsDataLoss(PrepareSqliteStore(store_)));
  EXPECT_EQ(SalvageSqliteStore(store_), absl::OkStatus());
  EXPECT_EQ(VerifySqliteStore(store_).status(), absl::OkStatus());
}

TEST_F(RecoveryTest, ACopyPassesOverTheJournalOfAKernelThatDiedAsItStarted) {
  ASSERT_EQ(OpenSqliteBackend(store_, 1, {}).status(), absl::OkStatus());
  { const JournalWriter unlisted(store_, 2); }

  EXPECT_EQ(OpenSqliteSource(store_)->CountJobs(), 0);
  EXPECT_FALSE(HasJournalFiles(store_));
}

}  // namespace
}  // namespace gyre::sqlite
