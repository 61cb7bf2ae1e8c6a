// What any back end must do.

#include "tests/engine/backend_test.h"

#include <numeric>
#include <vector>

#include "services/protocol/records.h"

namespace gyre {
namespace {

TEST(RecordsTest, TheStoredHashesAreXxh3) {
  // As `printf 'counter\0acct-7' | xxhsum -H3` prints it.
  EXPECT_EQ(HashActor("counter", "acct-7"), 0x5700d58db95e9ac5);
  EXPECT_NE(Fingerprint("a", "b", "c"), Fingerprint("a", "bc", ""));
}

TEST_F(BackendTest, APartitionHasOneOwnerUntilThatReleasesItOrIsDead) {
  const auto first = Open(1);
  const auto second = Open(2);
  EXPECT_EQ(Claim(*first, false)->size(), 1);
  EXPECT_EQ(Claim(*second, false)->size(), 0);
  ASSERT_TRUE(first->Release(std::vector<Partition>{0}).ok());
  EXPECT_EQ(Claim(*second, false)->size(), 1);
  EXPECT_EQ(Claim(*first, true)->size(), 1);
}

TEST_F(BackendTest, AClaimCheckpointsWhatTheDeadLeftExactlyOnce) {
  auto dead = Open(1);
  ASSERT_TRUE(Claim(*dead, false).ok());
  ASSERT_TRUE(dead->Append(1, Accepted(1, 3, v1::JOB_STATUS_QUEUED), 0).ok());
  ASSERT_TRUE(dead->Checkpoint(1).ok());
  ASSERT_TRUE(dead->Append(2, Accepted(4, 2, v1::JOB_STATUS_QUEUED), 0).ok());
  dead.reset();

  const PartitionImage image = Claim(*Open(2), true).value().at(0);
  ASSERT_EQ(image.tallies.size(), 1);
  EXPECT_EQ(image.tallies[0].jobs, 5);
  EXPECT_EQ(image.last_tick, 5);
  EXPECT_EQ(image.fingerprints.at(Fingerprint("kind", "", "4")).job, MakeJobId(4, 0));
}

TEST_F(BackendTest, AnAdoptedJobThatIsYoungerThanAnAcceptedOneCanBeFound) {
  const auto giver = Open(1);
  ASSERT_TRUE(giver->Append(1, Accepted(2, 1, v1::JOB_STATUS_QUEUED), 0).ok());
  ASSERT_TRUE(giver->Checkpoint(1).ok());

  internal::Commit finish;
  internal::Progress& progress = *finish.add_progress();
  progress.set_job(MakeJobId(2, 0));
  progress.set_status(v1::JOB_STATUS_SUCCEEDED);
  const auto taker = Open(2);
  ASSERT_TRUE(taker->Append(1, Accepted(1, 1, v1::JOB_STATUS_SUCCEEDED), 0).ok());
  ASSERT_TRUE(taker->Append(2, finish.SerializeAsString(), 0).ok());
  ASSERT_TRUE(taker->Checkpoint(2).ok());
  EXPECT_EQ(Find(*taker, JobLookup{MakeJobId(1, 0)}).jobs.size(), 1);
  EXPECT_EQ(Find(*taker, JobLookup{MakeJobId(2, 0)}).jobs.size(), 1);
}

TEST_F(BackendTest, AQueueIsReadInPiecesThoughItsSortKeysAreEqual) {
  const auto backend = Open(1);
  ASSERT_TRUE(backend->Append(1, Accepted(1, 100, v1::JOB_STATUS_SCHEDULED), 0).ok());
  ASSERT_TRUE(backend->Checkpoint(1).ok());
  std::vector<uint64_t> ticks;
  for (SortKey from; from != kEndOfQueue;) {
    const Found found =
        Find(*backend, QueueLookup{TimedQueue("kind"), from, PartitionSet().set(0), 7});
    for (const internal::JobRecord& job : found.jobs) ticks.push_back(TickOf(job.id()));
    from = found.next;
  }
  std::vector<uint64_t> all(100);
  std::iota(all.begin(), all.end(), 1);
  EXPECT_EQ(ticks, all);
  EXPECT_TRUE(
      Find(*backend, QueueLookup{TimedQueue("kind"), {}, PartitionSet().set(1), 7}).jobs.empty());
}

TEST_F(BackendTest, TheOldestSucceededJobsExpire) {
  const auto backend = Open(1, {.keep_max = 1000});
  for (uint64_t position = 1; position <= 20; ++position) {
    const uint64_t first = 100'000 + position * 200;
    ASSERT_TRUE(
        backend->Append(position, Accepted(first, 200, v1::JOB_STATUS_SUCCEEDED), position - 1)
            .ok());
    ASSERT_TRUE(backend->Checkpoint(position).ok());
    EXPECT_EQ(Find(*backend, JobLookup{MakeJobId(first, 0)}).jobs.size(), 1);
    EXPECT_EQ(Find(*backend, JobLookup{MakeJobId(first - 1000, 0)}).jobs.size(), 0);
  }
}

}  // namespace
}  // namespace gyre
