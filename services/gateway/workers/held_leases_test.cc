// The leases that a worker holds, and the calls that it makes under them.

#include <gtest/gtest.h>

#include <algorithm>

#include "services/gateway/workers/workers_fixture.h"

namespace gyre {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using absl::StatusCode;

TEST_F(WorkersTest, TheEndOfAStreamSaysWhoWasRunning) {
  AddJobs(3);
  AddJobs(1, {.kind = "a", .share = 1});
  TestWorker& peer = Connect(10);
  const v1::Lease caller = *std::ranges::find_if(
      peer.running, [&](const v1::Lease& lease) { return JobOf(lease).share == 0; });
  peer.Call(caller, 0);
  peer.worker.End(absl::OkStatus());
  Pass();
  ASSERT_EQ(fake_.losses.size(), 4);
  for (const internal::Loss& loss : fake_.losses) {
    EXPECT_EQ(loss.waiting(), loss.lease().job() == caller.job());
    EXPECT_EQ(loss.running(), 3);
    EXPECT_EQ(loss.suspects(), 1);
  }
}

TEST_F(WorkersTest, ALongJobIsHeldAndItsRevocationFreesNoSlot) {
  AddJobs(2);
  TestWorker& peer = Connect(1);
  const v1::Lease lease = peer.running.at(0);
  Pass(Milliseconds(200));
  EXPECT_EQ(JobOf(lease).hold, 0);
  Pass(Milliseconds(200));
  EXPECT_NE(JobOf(lease).hold, 0);
  fake_.Cancel(lease.job());
  Pass();
  ASSERT_EQ(peer.heard.revocations_size(), 1);
  EXPECT_EQ(peer.heard.revocations(0).reason(), "the lease has ended");
  EXPECT_EQ(peer.heard.assignments_size(), 1);
  peer.FinishAll();
  Pass();
  EXPECT_NE(peer.heard.receipts(0).refusal(), "");
  EXPECT_EQ(peer.heard.assignments_size(), 2);
}

TEST_F(WorkersTest, LeasesFromAnEarlierStreamAreHeldAtOnceAndTakeSlots) {
  AddJobs(3);
  TestWorker& first = Connect(2);
  first.worker.End(absl::OkStatus());
  fake_.Cancel(first.running[1].job());
  const TestWorker& second = Connect(2, {"a"}, first.running);
  EXPECT_NE(JobOf(first.running[0]).hold, 0);
  ASSERT_EQ(second.heard.revocations_size(), 1);
  EXPECT_EQ(second.heard.revocations(0).lease().job(), first.running[1].job());
  EXPECT_TRUE(second.running.empty());
}

TEST_F(WorkersTest, AHoldOutlastsAnOutageButAnOutcomeIsLeftToTheWorker) {
  AddJobs(1);
  TestWorker& peer = Connect(1);
  fake_.SetOwners(false);
  Pass(Seconds(12));
  fake_.SetOwners(true);
  Pass();
  EXPECT_NE(JobOf(peer.running.at(0)).hold, 0);
  fake_.SetOwners(false);
  peer.FinishAll();
  Pass(Seconds(11));
  EXPECT_EQ(peer.code(), StatusCode::kUnavailable);
  EXPECT_EQ(peer.heard.receipts_size() + peer.heard.revocations_size(), 0);
}

TEST_F(WorkersTest, ACallerTakesNoSlotAndIsNoSuspectWhileItWaits) {
  AddJobs(3, {.kind = "a", .share = Occupancy::kAllShares});
  TestWorker& peer = Connect(1);
  peer.Call(peer.running.at(0), 7);
  Pass();
  ASSERT_EQ(peer.running.size(), 2);
  fake_.FinishCall(fake_.calls.at(0), "answer");
  peer.Finish(peer.running[1]);
  Pass();
  ASSERT_EQ(peer.heard.answers_size(), 1);
  EXPECT_EQ(peer.heard.answers(0).number(), 7);
  EXPECT_EQ(peer.heard.answers(0).report().job().result(), "answer");
  EXPECT_EQ(peer.running.size(), 2);
}

TEST_F(WorkersTest, CallsEndWithTheirLease) {
  AddJobs(2);
  TestWorker& peer = Connect(2);
  for (const v1::Lease& lease : peer.running) peer.Call(lease, 0);
  Pass(Seconds(1));
  EXPECT_EQ(fake_.calls.size(), 2);
  peer.Finish(peer.running[0]);
  fake_.Cancel(peer.running[1].job());
  Pass();
  EXPECT_TRUE(fake_.calls.empty());
  EXPECT_EQ(peer.heard.answers_size(), 0);
  AddJobs(4);
  Pass();
  EXPECT_EQ(peer.running.size(), 3);
}

TEST_F(WorkersTest, CallsPastTheLimitAreRefused) {
  AddJobs(1);
  TestWorker& peer = Connect(1);
  fake_.kernels[1].blocked = true;
  for (uint32_t i = 0; i <= HeldLeases::kMaxCalls; ++i) peer.Call(peer.running.at(0), i);
  peer.Read();
  ASSERT_EQ(peer.heard.answers_size(), 1);
  EXPECT_EQ(peer.heard.answers(0).number(), HeldLeases::kMaxCalls);
  EXPECT_EQ(peer.heard.answers(0).report().code(),
            static_cast<int>(StatusCode::kResourceExhausted));
}

TEST_F(WorkersTest, AKindWhoseJobsWaitForManyCallsHoldsUpOnlyItself) {
  AddJobs(1);
  TestWorker& peer = Connect(2, {"a", "b"});
  for (uint32_t i = 0; i < 5500; ++i) peer.Call(peer.running.at(0), i);
  Pass(Seconds(1));
  AddJobs(1, {.kind = "b"});
  Pass(Seconds(1));
  EXPECT_EQ(peer.running.size(), 2);
  AddJobs(1);
  Pass(Seconds(1));
  EXPECT_EQ(peer.running.size(), 2);
}

}  // namespace
}  // namespace gyre
