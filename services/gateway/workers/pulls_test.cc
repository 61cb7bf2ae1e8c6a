// Which workers get which kernels' jobs, suspects and isolated ones included.

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <utility>

#include "services/gateway/workers/workers_fixture.h"

namespace gyre {
namespace {

using absl::Milliseconds;
using absl::Seconds;

TEST_F(WorkersTest, OneSlotTakesKernelsAndKindsInTurn) {
  AddJobs(40, {"a"});
  AddJobs(8, {"b"});
  TestWorker& peer = Connect(1, {"a", "b"});
  std::set<std::pair<std::string, uint64_t>> first_eight;
  for (int i = 0; i < 48; ++i) {
    ASSERT_EQ(peer.running.size(), 1);
    // Its first pull went out before any kernel had said what it had.
    if (i >= 1 && i <= 8)
      first_eight.emplace(JobOf(peer.running[0]).kind, JobOf(peer.running[0]).member);
    peer.FinishAll();
    Pass();
  }
  EXPECT_EQ(first_eight.size(), 8);
  EXPECT_EQ(Finished(), 48);
  EXPECT_EQ(peer.heard.receipts_size(), 48);
  EXPECT_EQ(Pulls(), 49);
  EXPECT_EQ(fake_.holds, 0);
}

TEST_F(WorkersTest, ManySlotsAreFilledInBatchesFromEveryKernel) {
  AddJobs(400);
  const TestWorker& peer = Connect(100);
  EXPECT_EQ(peer.running.size(), 100);
  EXPECT_LE(Pulls(), 8);
  EXPECT_TRUE(broker_.idle());
}

TEST_F(WorkersTest, IdleSlotsWaitAtEveryKernelAndTakeTurnsAtATrickle) {
  for (int i = 0; i < 3; ++i) Connect(10);
  Pass(Seconds(5));
  EXPECT_EQ(Pulls(), 3 * 4);
  for (int i = 0; i < 9; ++i) {
    AddJobs(1);
    Pass();
  }
  for (const TestWorker& peer : peers_) EXPECT_EQ(peer.running.size(), 3);
  EXPECT_LE(Pulls(), 3 * 4 + 9);
}

TEST_F(WorkersTest, SlotsThatWaitAtIdleKernelsAreRecalledForABusyOne) {
  const TestWorker& peer = Connect(40);
  for (int i = 0; i < 100; ++i) fake_.Add(2, {"a"});
  Pass();
  EXPECT_EQ(peer.running.size(), 40);
}

TEST_F(WorkersTest, ALoneSlotWaitsWhereItsLastJobWas) {
  TestWorker& peer = Connect(1);
  fake_.Add(3, {"a"});
  Pass();
  peer.FinishAll();
  Pass();
  EXPECT_EQ(fake_.kernels[3].waiting.size(), 1);
}

TEST_F(WorkersTest, ABurstOnOneKernelReachesEveryIdleWorker) {
  for (int i = 0; i < 20; ++i) Connect(1);
  for (int i = 0; i < 30; ++i) fake_.Add(2, {"a"});
  Pass();
  for (const TestWorker& peer : peers_) EXPECT_EQ(peer.running.size(), 1);
}

TEST_F(WorkersTest, ABlockedKernelStrandsASlotOnlyOnceAndItsLateLeaseIsHandedBack) {
  TestWorker& peer = Connect(1);
  fake_.kernels[1].blocked = true;
  const std::string late = fake_.Add(1, {"a"});
  Pass();
  for (int i = 0; i < 3; ++i) fake_.Add(2, {"a"});
  Pass(Milliseconds(900));
  EXPECT_TRUE(peer.running.empty());
  Pass(Milliseconds(200));
  for (int i = 0; i < 2; ++i) {
    ASSERT_EQ(peer.running.size(), 1);
    peer.FinishAll();
    Pass();
  }
  fake_.Unblock(1);
  Pass();
  EXPECT_EQ(fake_.jobs[late].handed_back, 1);
  peer.FinishAll();
  Pass();
  EXPECT_EQ(peer.running.at(0).job(), late);
}

TEST_F(WorkersTest, LeasesThatAWorkerNeverSawAreHandedBack) {
  TestWorker& peer = Connect(2);
  peer.reads = false;
  const std::string unread = fake_.Add(2, {"a"});
  Pass();
  fake_.kernels[1].blocked = true;
  const std::string on_its_way = fake_.Add(1, {"a"});
  Pass();
  peers_.clear();
  EXPECT_FALSE(broker_.idle());
  fake_.Unblock(1);
  Pass();
  EXPECT_EQ(fake_.jobs[unread].handed_back, 1);
  EXPECT_EQ(fake_.jobs[on_its_way].handed_back, 1);
  EXPECT_TRUE(broker_.idle());
}

TEST_F(WorkersTest, AFalseAlarmIsNotAskedInASpin) {
  fake_.kernels[1].crying_wolf = true;
  Connect(1);
  Pass(Milliseconds(100));
  EXPECT_GT(Pulls(), 1);
  EXPECT_LT(Pulls(), 150);
}

TEST_F(WorkersTest, OffersFollowMembersLinksAndWorkers) {
  fake_.router.SetMembers({1, 2});
  TestWorker& first = Connect(3);
  TestWorker& second = Connect(4, {"a", "a"});
  EXPECT_EQ(registry_.StatsFor("a").worker_slots.Get(), 7);
  EXPECT_TRUE(fake_.kernels[3].offers.empty());
  fake_.router.SetMembers({2, 3});
  fake_.Lose(2);
  Pass(Milliseconds(100));
  EXPECT_TRUE(fake_.kernels[1].offers.empty());
  first.worker.End(absl::OkStatus());
  fake_.Add(2, {"a"});
  fake_.Add(3, {"a"});
  Pass();
  EXPECT_EQ(second.running.size(), 2);
  second.worker.End(absl::OkStatus());
  Pass();
  for (const auto& [member, kernel] : fake_.kernels) EXPECT_TRUE(kernel.offers.empty());
  EXPECT_EQ(registry_.StatsFor("a").worker_slots.Get(), 0);
}

TEST_F(WorkersTest, AWorkerHoldsOnlyTheSuspectsThatFitAcrossStreams) {
  AddJobs(8, {.kind = "a", .share = Occupancy::kAllShares / 2});
  AddJobs(2);
  TestWorker& first = Connect(10);
  EXPECT_EQ(first.running.size(), 4);
  first.worker.End(absl::OkStatus());
  TestWorker& second = Connect(10, {"a"}, first.running);
  EXPECT_TRUE(second.running.empty());
  for (const v1::Lease& lease : first.running) second.Finish(lease);
  Pass();
  EXPECT_EQ(second.running.size(), 2);
  EXPECT_EQ(Connect(10).running.size(), 2);
}

TEST_F(WorkersTest, OneWorkerIsEmptiedForAnIsolatedJobAndKeptForItOnlyAWhile) {
  AddJobs(4);
  TestWorker& first = Connect(2);
  TestWorker& second = Connect(2);
  AddJobs(8);
  const std::string isolated = fake_.Add(1, {.kind = "a", .isolated = true});
  Pass();
  for (TestWorker* peer : {&first, &second}) {
    peer->Finish(peer->running.back());
    peer->running.pop_back();
    Pass();
  }
  EXPECT_EQ(first.running.size(), 1);
  EXPECT_EQ(second.running.size(), 2);
  first.FinishAll();
  Pass(Seconds(4));
  ASSERT_EQ(first.running.size(), 1);
  EXPECT_EQ(first.running[0].job(), isolated);
  Pass(Seconds(2));
  EXPECT_EQ(first.running.size(), 2);
}

TEST_F(WorkersTest, ALongJobEndsTheEmptyingOfItsWorkerUntilItIsOver) {
  AddJobs(1);
  TestWorker& peer = Connect(2);
  const v1::Lease long_job = std::exchange(peer.running, {}).at(0);
  const std::string isolated = fake_.Add(1, {.kind = "a", .isolated = true});
  Pass();
  AddJobs(8);
  Pass(Seconds(4));
  EXPECT_TRUE(peer.running.empty());
  Pass(Seconds(2));
  for (int i = 0; i < 3; ++i, Pass()) {
    EXPECT_EQ(peer.running.size(), 1);
    peer.FinishAll();
  }
  peer.Finish(long_job);
  Pass(Seconds(9));
  EXPECT_EQ(peer.running.size(), 1);
  peer.FinishAll();
  Pass();
  ASSERT_EQ(peer.running.size(), 1);
  EXPECT_EQ(peer.running[0].job(), isolated);
}

TEST_F(WorkersTest, AnIsolatedJobStaysAloneThroughAQuickCallButNotASlowOne) {
  fake_.Add(1, {.kind = "a", .isolated = true});
  TestWorker& peer = Connect(4);
  AddJobs(1);
  peer.Call(peer.running.at(0), 0);
  Pass(Milliseconds(100));
  fake_.FinishCall(fake_.calls.at(0), "answer");
  Pass(Seconds(2));
  EXPECT_EQ(peer.running.size(), 1);
  peer.Call(peer.running.at(0), 1);
  Pass(Seconds(2));
  EXPECT_EQ(peer.running.size(), 2);
}

}  // namespace
}  // namespace gyre
