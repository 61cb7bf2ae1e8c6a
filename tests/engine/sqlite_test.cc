// The suite on SQLite, and what only SQLite must do.

#include <filesystem>
#include <fstream>
#include <iterator>

#include "gmock/gmock.h"
#include "services/store/sqlite/backend.h"
#include "services/store/sqlite/maintenance.h"
#include "tests/engine/backend_test.h"

namespace gyre {

ScratchStore::ScratchStore() : place_(testing::TempDir() + "/store-XXXXXX") {
  EXPECT_NE(mkdtemp(place_.data()), nullptr);
  EXPECT_EQ(PrepareSqliteStore(place_), absl::OkStatus());
}

ScratchStore::~ScratchStore() { std::filesystem::remove_all(place_); }

absl::StatusOr<std::unique_ptr<Backend>> ScratchStore::Open(uint64_t incarnation,
                                                            const Retention& retention) const {
  return OpenSqliteBackend(place_, incarnation, retention);
}

absl::StatusOr<uint64_t> VerifiedJobs(const ScratchStore& store) {
  const absl::StatusOr<StoreSummary> summary = VerifySqliteStore(store.place());
  if (!summary.ok()) return summary.status();
  return summary->jobs;
}

namespace {

using ::testing::HasSubstr;

class SqliteTest : public BackendTest {
 protected:
  const std::filesystem::path folder_ = store_.place();
};

TEST_F(SqliteTest, SteadyTrafficStopsGrowingTheStore) {
  const auto run_traffic = [this](uint64_t incarnation) {
    const auto backend = Open(incarnation, {.keep_max = 1000});
    for (uint64_t position = 1; position <= 20; ++position) {
      const uint64_t first = incarnation * 100'000 + position * 200;
      const std::string commit = Accepted(first, 200, v1::JOB_STATUS_SUCCEEDED);
      EXPECT_TRUE(backend->Append(position, commit, position - 1).ok());
      EXPECT_TRUE(backend->Checkpoint(position).ok());
    }
    EXPECT_TRUE(backend->Close().ok());
  };
  run_traffic(1);
  const uintmax_t early = std::filesystem::file_size(folder_ / "tables.db");
  run_traffic(2);
  run_traffic(3);
  EXPECT_LT(std::filesystem::file_size(folder_ / "tables.db"), early * 11 / 10);
}

TEST_F(SqliteTest, AMissingJournalIsDamageAndNotAnEmptyOne) {
  Open(1).reset();
  std::filesystem::remove(folder_ / "journal-0000000000000001.db");
  EXPECT_THAT(std::string(Claim(*Open(2), true).status().message()),
              HasSubstr("journal-0000000000000001.db"));
}

TEST_F(SqliteTest, AKernelNeverBeginsAStore) {
  std::filesystem::remove_all(folder_);
  std::filesystem::create_directory(folder_);
  EXPECT_THAT(std::string(store_.Open(1).status().message()), HasSubstr("holds no store"));
}

TEST_F(SqliteTest, APageThatChangesUnderARunningKernelIsNotServed) {
  auto backend = Open(1);
  ASSERT_TRUE(backend->Append(1, Accepted(1, 1, v1::JOB_STATUS_QUEUED), 0).ok());
  ASSERT_TRUE(backend->Close().ok());
  backend.reset();
  backend = Open(2);
  std::fstream file(folder_ / "tables.db");
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  file.seekp(static_cast<std::streamoff>(bytes.find(std::string(500, 'x')))).put('y').flush();
  const Lookup lookup = JobLookup{MakeJobId(1, 0)};
  const absl::Status status = backend->Find({&lookup, 1}, 0).status();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("tables.db is damaged: page"));
}

TEST_F(SqliteTest, AFileThatIsNoStoreIsRefusedAndLeftAlone) {
  const std::string text(5000, 'x');
  std::ofstream(folder_ / "gyre.db") << text;
  EXPECT_THAT(std::string(store_.Open(1).status().message()), HasSubstr("not a database"));
  EXPECT_EQ(std::filesystem::file_size(folder_ / "gyre.db"), text.size());
}

}  // namespace
}  // namespace gyre
