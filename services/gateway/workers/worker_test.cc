// One worker's stream: its checks, its bounds and its end.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/gateway/workers/workers_fixture.h"

namespace gyre {
namespace {

using absl::Seconds;
using absl::StatusCode;
using ::testing::HasSubstr;

TEST_F(WorkersTest, ASilentWorkerIsCutOffAndABlockedLoopIsNotItsSilence) {
  AddJobs(1);
  TestWorker& peer = Connect(1);
  EXPECT_EQ(peer.heard.welcome().heartbeat().seconds(), 10);
  sim_.Block(absl::Minutes(5));
  Pass(Seconds(10));
  peer.worker.Take({});
  Pass(Seconds(30));
  EXPECT_FALSE(peer.worker.ending().has_value());
  Pass(Seconds(4));
  EXPECT_THAT(peer.reason(), HasSubstr("--worker-timeout"));
  EXPECT_EQ(JobOf(peer.running.at(0)).hold, 0);
  EXPECT_EQ(JobOf(peer.running.at(0)).handed_back, 0);
}

TEST_F(WorkersTest, OutcomesOutliveTheirStream) {
  AddJobs(8);
  Connect(8).FinishAll();
  peers_.clear();
  Pass();
  EXPECT_EQ(Finished(), 8);
}

TEST_F(WorkersTest, DrainingStopsPullsAndWaitsForReceipts) {
  AddJobs(1);
  TestWorker& peer = Connect(2);
  const int pulls = Pulls();
  fake_.kernels[1].blocked = true;
  peer.FinishAll();
  peer.worker.Drain(absl::UnavailableError("stopping"));
  fake_.Add(2, {"a"});
  Pass();
  EXPECT_FALSE(peer.worker.ending().has_value());
  EXPECT_TRUE(peer.running.empty());
  EXPECT_EQ(Pulls(), pulls);
  fake_.Unblock(1);
  Pass();
  EXPECT_EQ(peer.heard.receipts_size(), 1);
  EXPECT_EQ(peer.code(), StatusCode::kUnavailable);
}

TEST_F(WorkersTest, SecondAnswersAndUnknownLeasesAreRefusedAndFreeNoSlot) {
  AddJobs(8);
  TestWorker& peer = Connect(1);
  v1::Lease lease = peer.running.at(0);
  peer.FinishAll();
  peer.Finish(lease);
  lease.set_number(999);
  peer.Finish(lease);
  peer.Call(lease, 0);
  Pass();
  lease.set_job(std::string(1 << 20, 'x'));
  peer.Finish(lease);
  Pass();
  ASSERT_EQ(peer.heard.receipts_size(), 4);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(peer.heard.receipts(i).refusal().empty(), i == 0);
  EXPECT_NE(peer.heard.answers(0).report().code(), 0);
  EXPECT_LT(peer.largest_response, 1000);
  EXPECT_EQ(peer.running.size(), 1);
  EXPECT_EQ(Finished(), 1);
}

TEST_F(WorkersTest, BadMessagesEndTheStreamWithTheReason) {
  EXPECT_THAT(Connect(1, {"a b"}).reason(), HasSubstr("\"a b\""));
  EXPECT_THAT(Connect(1, {"a", "gyre.x"}).reason(), HasSubstr("reserved"));
  EXPECT_THAT(Connect(1, {"echo"}).reason(), HasSubstr("--disable echo"));
  EXPECT_THAT(Connect(1, {}).reason(), HasSubstr("not 0"));
  EXPECT_THAT(Connect(10'001).reason(), HasSubstr("10000"));
  std::vector<std::string> kinds(1001);
  for (size_t i = 0; i < kinds.size(); ++i) kinds[i] = absl::StrCat("k", i);
  EXPECT_THAT(Connect(1, kinds).reason(), HasSubstr("1000"));
  TestWorker rude(broker_);
  rude.SetSlots(1);
  EXPECT_THAT(rude.reason(), HasSubstr("hello"));
  EXPECT_EQ(stats_->kind_count, 0);
}

TEST_F(WorkersTest, ResponsesAreSizedByBytesAndAWorkerThatDoesNotReadGetsNoMore) {
  TestWorker& peer = Connect(1000);
  peer.reads = false;
  AddJobs(80, {"a", std::string(1 << 20, 'x')});
  Pass();
  int leased = 0;
  for (const auto& [id, job] : fake_.jobs) leased += job.lease != 0 ? 1 : 0;
  EXPECT_EQ(leased, 64);
  peer.reads = true;
  Pass();
  Pass();
  EXPECT_EQ(peer.running.size(), 80);
  EXPECT_LT(peer.largest_response, 2 << 20);
}

TEST_F(WorkersTest, ReadingPausesBehindABlockedOwnerAndThatIsNotSilence) {
  AddJobs(1);
  TestWorker& peer = Connect(1);
  fake_.kernels[1].blocked = true;
  v1::WorkRequest request;
  *request.add_outcomes()->mutable_lease() = peer.running.at(0);
  request.mutable_outcomes(0)->mutable_success()->set_result(std::string(16 << 20, 'x'));
  peer.worker.Take(request);
  Pass(absl::Minutes(1));
  EXPECT_FALSE(peer.worker.wants_input());
  fake_.Unblock(1);
  Pass();
  EXPECT_TRUE(peer.worker.wants_input());
}

}  // namespace
}  // namespace gyre
