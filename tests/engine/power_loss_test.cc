// Cuts the power to a SQLite store at every flush of a short run, and makes each flush fail in
// turn.

#include <filesystem>
#include <vector>

#include "services/store/sqlite/maintenance.h"
#include "tests/engine/backend_test.h"
#include "tests/engine/platter.h"

namespace gyre {
namespace {

class PowerLossTest : public BackendTest {
 protected:
  static constexpr int64_t kBatch = 3;

  // An incarnation commits and checkpoints. It stops at the first error, as a kernel does.
  bool Live(Platter& disk, uint64_t incarnation, bool close) {
    if (!PrepareSqliteStore(folder_).ok()) return false;
    const auto backend = store_.Open(incarnation);
    if (!backend.ok()) return false;
    const auto images = Claim(**backend, true);
    if (!images.ok()) return false;
    // From here on it would answer for whatever it has found.
    disk.acknowledged = Queued(images->at(0));
    for (uint64_t position = 1; position <= 5; ++position) {
      if (disk.cut_power_at_flushes) disk.CutPower();
      const std::string commit = Accepted(disk.acknowledged + 1, kBatch, v1::JOB_STATUS_QUEUED);
      if (!(*backend)->Append(position, commit, (position - 1) / 2 * 2).ok()) return false;
      disk.acknowledged += kBatch;
      if (position % 2 == 0 && !(*backend)->Checkpoint(position).ok()) return false;
    }
    return !close || (*backend)->Close().ok();
  }

  // Every job that was acknowledged, once, and perhaps the whole of the commit that was under way.
  void ExpectRecovery(const Wreck& wreck) {
    wreck.Restore(folder_);
    ASSERT_EQ(PrepareSqliteStore(folder_), absl::OkStatus());
    EXPECT_EQ(VerifySqliteStore(folder_).status(), absl::OkStatus());
    const auto backend = store_.Open(9);
    ASSERT_EQ(backend.status(), absl::OkStatus());
    const auto images = Claim(**backend, true);
    ASSERT_EQ(images.status(), absl::OkStatus());
    const int64_t jobs = Queued(images->at(0));
    EXPECT_TRUE(jobs == wreck.acknowledged || jobs == wreck.acknowledged + kBatch)
        << jobs << " jobs are left of " << wreck.acknowledged;
    for (int64_t tick = 1; tick <= jobs; ++tick) {
      EXPECT_EQ(Find(**backend, JobLookup{MakeJobId(tick, 0)}).jobs.size(), 1);
    }
  }

  const std::filesystem::path folder_ = store_.place();
};

TEST_F(PowerLossTest, NothingAcknowledgedIsLostWheneverThePowerGoes) {
  Wreck().Restore(folder_);
  Platter disk(folder_);
  disk.cut_power_at_flushes = true;
  ASSERT_TRUE(Live(disk, 1, /*close=*/false) && Live(disk, 2, /*close=*/true));
  disk.CutPower();
  disk.StopWatching();
  ASSERT_EQ(disk.acknowledged, 10 * kBatch);
  ASSERT_GT(disk.wrecks.size(), 100);
  for (const Wreck& wreck : disk.wrecks) ExpectRecovery(wreck);
}

TEST_F(PowerLossTest, SmallCommitsTakeOneFlushEachAndWriteOverTheLog) {
  const auto backend = Open(1);
  const std::filesystem::path log = folder_ / "journal-0000000000000001.db-wal";
  Platter disk(folder_);
  std::vector<uint64_t> extensions;
  for (uint64_t position = 1; position <= 60; ++position) {
    const uintmax_t before = std::filesystem::file_size(log);
    // Round the commit that extends the log.
    disk.cut_power_at_flushes = position >= 31 && position <= 34;
    const std::string commit = Accepted(disk.acknowledged + 1, kBatch, v1::JOB_STATUS_QUEUED);
    ASSERT_EQ(backend->Append(position, commit, 0), absl::OkStatus());
    disk.acknowledged += kBatch;
    if (position >= 32 && std::filesystem::file_size(log) != before) extensions.push_back(position);
  }
  EXPECT_EQ(disk.flushes, 60);
  EXPECT_EQ(extensions, std::vector<uint64_t>{32});
  disk.CutPower();
  disk.StopWatching();
  for (const Wreck& wreck : disk.wrecks) ExpectRecovery(wreck);
}

// The replacement finds in the cache what the disk refused, and goes on from there.
TEST_F(PowerLossTest, NothingIsAcknowledgedOnTheStrengthOfAFlushThatFailed) {
  for (int failing = 0;; ++failing) {
    SCOPED_TRACE(failing);
    Wreck().Restore(folder_);
    Platter disk(folder_);
    disk.failing_flush = failing;
    if (Live(disk, 1, /*close=*/false)) Live(disk, 2, /*close=*/true);
    if (failing >= disk.flushes) {
      EXPECT_GT(failing, 10);
      return;
    }
    disk.CutPower();
    ASSERT_TRUE(Live(disk, 3, /*close=*/false));
    disk.CutPower();
    disk.StopWatching();
    for (const Wreck& wreck : disk.wrecks) ExpectRecovery(wreck);
  }
}

}  // namespace
}  // namespace gyre
