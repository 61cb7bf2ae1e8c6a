// The suite on PostgreSQL, and what only a shared store must do. tests/e2e/postgres.py runs it.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>

#include "gmock/gmock.h"
#include "services/store/format.h"
#include "services/store/postgres/backend.h"
#include "services/store/postgres/client/database.h"
#include "services/store/postgres/verify.h"
#include "tests/engine/backend_test.h"

namespace gyre {

ScratchStore::ScratchStore() {
  const char* url = secure_getenv("TEST_POSTGRES");
  if (url == nullptr) throw std::runtime_error("TEST_POSTGRES is not set");
  place_ = url;
}

ScratchStore::~ScratchStore() {
  const auto drop = [this] {
    postgres::Database(place_, 0).Query("DROP SCHEMA IF EXISTS gyre CASCADE");
  };
  EXPECT_EQ(CatchStoreErrors(drop), absl::OkStatus());
}

absl::StatusOr<std::unique_ptr<Backend>> ScratchStore::Open(uint64_t incarnation,
                                                            const Retention& retention) const {
  return OpenPostgresBackend(place_, incarnation, retention);
}

absl::StatusOr<uint64_t> VerifiedJobs(const ScratchStore& store) {
  const absl::StatusOr<StoreSummary> summary = VerifyPostgresStore(store.place());
  if (!summary.ok()) return summary.status();
  return summary->jobs;
}

namespace {

using ::testing::HasSubstr;

using PostgresTest = BackendTest;

TEST_F(PostgresTest, KernelsThatStartTogetherCreateTheSchemaOnce) {
  std::vector<std::future<absl::Status>> opened;
  for (uint64_t id = 1; id <= 8; ++id) {
    opened.push_back(
        std::async(std::launch::async, [this, id] { return store_.Open(id).status(); }));
  }
  for (std::future<absl::Status>& each : opened) EXPECT_EQ(each.get(), absl::OkStatus());
  EXPECT_EQ(postgres::Database(store_.place(), 0).Query("SELECT FROM cluster").count(), 1);
}

TEST_F(PostgresTest, AnOwnerThatWakesAfterATakeoverChangesNothing) {
  const auto paused = Open(1);
  ASSERT_EQ(Claim(*paused, false)->size(), 1);
  ASSERT_TRUE(paused->Append(1, Accepted(1, 3, v1::JOB_STATUS_QUEUED), 0).ok());
  const auto taker = Open(2);
  EXPECT_EQ(Queued(Claim(*taker, true).value().at(0)), 3);

  EXPECT_FALSE(paused->Append(2, Accepted(4, 2, v1::JOB_STATUS_QUEUED), 0).ok());
  EXPECT_TRUE(paused->Release(std::vector<Partition>{0}).ok());
  EXPECT_EQ(Claim(*Open(3), false)->size(), 0);
  EXPECT_FALSE(paused->Claim({{1}, [](uint64_t) { return false; }}).ok());
  EXPECT_FALSE(paused->Checkpoint(1).ok());
  EXPECT_EQ(Queued(Claim(*Open(4), true).value().at(0)), 3);
}

TEST_F(PostgresTest, ATakeoverThatRacesWithCommitsHasExactlyThoseThatSucceeded) {
  for (uint64_t round = 0; round < 10; ++round) {
    const auto owner = Open(2 * round + 1);
    const int64_t before = Queued(Claim(*owner, true).value().at(0));
    const auto taker = Open(2 * round + 2);
    std::atomic<uint64_t> done = 0;
    const auto next = [&] { return Accepted((round << 20) + done + 1, 1, v1::JOB_STATUS_QUEUED); };
    auto commits = std::async(std::launch::async, [&] {
      while (owner->Append(done + 1, next(), 0).ok()) ++done;
    });
    // Or the takeover might win every round before the first commit.
    while (done < round) {
      ASSERT_EQ(commits.wait_for(std::chrono::microseconds(100)), std::future_status::timeout);
    }
    const int64_t after = Queued(Claim(*taker, true).value().at(0));
    commits.get();
    EXPECT_EQ(after - before, static_cast<int64_t>(done));
  }
}

TEST_F(PostgresTest, ACheckpointWaitsForNoRowThatKernelsShare) {
  const auto backend = Open(1, {.keep_max = 100});
  const auto other = Open(2);
  postgres::Database holder(store_.place(), 0);
  holder.Send("BEGIN");
  holder.Query("SELECT FROM totals, expiry, journals WHERE incarnation = 2 FOR UPDATE");
  ASSERT_TRUE(backend->Append(1, Accepted(1, 200, v1::JOB_STATUS_SUCCEEDED), 0).ok());
  ASSERT_EQ(backend->Checkpoint(1).status(), absl::OkStatus());
  EXPECT_EQ(VerifiedJobs(store_).value(), 200);

  holder.Query("COMMIT");
  ASSERT_EQ(backend->Close(), absl::OkStatus());
  ASSERT_EQ(Open(3, {.keep_max = 100})->Checkpoint(0).status(), absl::OkStatus());
  EXPECT_THAT(VerifiedJobs(store_).value(), testing::AllOf(testing::Gt(90), testing::Le(100)));
}

TEST_F(PostgresTest, AnIdempotencyKeyIsKeptThoughItsBlockAppearsLate) {
  const auto giver = Open(1);
  ASSERT_TRUE(giver->Append(1, Accepted(1, 1, v1::JOB_STATUS_SUCCEEDED), 0).ok());
  ASSERT_TRUE(giver->Checkpoint(1).ok());
  postgres::Database database(store_.place(), 0);
  database.Query("CREATE TEMPORARY TABLE late AS SELECT * FROM packs");
  database.Query("DELETE FROM packs");
  const auto taker = Open(2);
  const BlockRange before = taker->Checkpoint(0).value();
  database.Query("INSERT INTO packs SELECT * FROM late");
  const PartitionImage image = Claim(*taker, true).value().at(0);
  EXPECT_GT(image.fingerprints.at(Fingerprint("kind", "", "1")).block, before.last_expired);
}

TEST_F(PostgresTest, CommitsAreSynchronousWhateverTheUrlSays) {
  postgres::Database database(store_.place() + "?options=-csynchronous_commit%3Doff", 0);
  EXPECT_EQ(database.Row("SHOW synchronous_commit").Bytes(0), "on");
}

TEST_F(PostgresTest, ACommitThatNeedsANewerReaderStopsATakeover) {
  ASSERT_TRUE(Open(1)->Append(1, "", 0).ok());
  const uint64_t checksum = Checksum("", Checksum("1 1 99"));
  postgres::Database(store_.place(), 0)
      .Query("UPDATE commits SET format = 99, checksum = $1", checksum);
  EXPECT_THAT(std::string(Claim(*Open(2), true).status().message()), HasSubstr("format 99"));
}

TEST_F(PostgresTest, ANewerFormatIsRefusedByName) {
  Open(1).reset();
  postgres::Database(store_.place(), 0).Query("UPDATE cluster SET format = 99");
  EXPECT_THAT(std::string(store_.Open(2).status().message()), HasSubstr("format 99"));
}

}  // namespace
}  // namespace gyre
