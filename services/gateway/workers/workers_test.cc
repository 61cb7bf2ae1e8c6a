#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/testing.h"
#include "services/gateway/workers/fake_kernels.h"
#include "services/gateway/workers/worker.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using absl::StatusCode;
using ::testing::HasSubstr;

// The far end of a stream.
struct Peer {
  explicit Peer(Broker& broker) : worker(broker, [] {}) {}

  void Read() {
    while (const std::optional<std::string> encoded = worker.NextResponse()) {
      largest_response = std::max(largest_response, encoded->size());
      v1::WorkResponse response;
      ASSERT_TRUE(Decode(*encoded, response));
      for (const v1::Assignment& job : response.assignments()) running.push_back(job.lease());
      heard.MergeFrom(response);
    }
  }

  void SetSlots(uint32_t slots) {
    v1::WorkRequest request;
    request.set_slots(slots);
    worker.Take(request);
  }

  void Finish(const v1::Lease& lease) {
    v1::WorkRequest request;
    *request.add_outcomes()->mutable_lease() = lease;
    request.mutable_outcomes(0)->mutable_success();
    worker.Take(request);
  }

  void FinishAll() {
    for (const v1::Lease& lease : std::exchange(running, {})) Finish(lease);
  }

  void Call(const v1::Lease& lease, uint32_t number) {
    v1::WorkRequest request;
    v1::Call& call = *request.add_calls();
    *call.mutable_lease() = lease;
    call.set_number(number);
    call.mutable_job()->set_kind("callee");
    worker.Take(request);
  }

  // kUnknown until it has ended.
  StatusCode code() const { return worker.ending().value_or(absl::UnknownError("")).code(); }
  std::string reason() const { return std::string(worker.ending().value().message()); }

  Worker worker;
  bool reads = true;
  std::vector<v1::Lease> running;
  v1::WorkResponse heard;
  size_t largest_response = 0;
};

class WorkersTest : public ::testing::Test {
 protected:
  void Pass(absl::Duration time = Milliseconds(1)) {
    bool passed = false;
    Timer timer(sim_.loop());
    timer.Start(time, [&] { passed = true; });
    sim_.RunUntil([&] { return passed; });
    for (Peer& peer : peers_) {
      if (peer.reads) peer.Read();
    }
  }

  Peer& Connect(uint32_t slots, const std::vector<std::string>& kinds = {"a"},
                const std::vector<v1::Lease>& held = {}) {
    v1::WorkRequest request;
    request.mutable_hello()->mutable_kinds()->Add(kinds.begin(), kinds.end());
    request.mutable_hello()->mutable_held()->Add(held.begin(), held.end());
    request.set_slots(slots);
    Peer& peer = peers_.emplace_back(broker_);
    peer.worker.Take(request);
    Pass();
    return peer;
  }

  // Spreads them over the kernels.
  void AddJobs(int count, const FakeKernels::Job& job = {"a"}) {
    for (int i = 0; i < count; ++i) fake_.Add(i % 4 + 1, job);
  }

  FakeKernels::Job& JobOf(const v1::Lease& lease) { return fake_.jobs.at(lease.job()); }

  int Finished() const {
    int count = 0;
    for (const auto& [id, job] : fake_.jobs) count += job.finished ? 1 : 0;
    return count;
  }

  int Pulls() const {
    int count = 0;
    for (const auto& [member, kernel] : fake_.kernels) count += kernel.pulls;
    return count;
  }

  SimulatedLoop sim_;
  const std::unique_ptr<KernelStats> stats_ = std::make_unique<KernelStats>();
  const ServiceHost host_{sim_.loop(), stats_->services};
  FakeKernels fake_{host_};
  KindRegistry registry_{*stats_};
  const Spawned<Broker> service_{host_, fake_.router, registry_,
                                 WorkerTerms{.handled_kinds = {"echo"}}};
  Broker& broker_ = *service_;
  std::deque<Peer> peers_;
};

TEST_F(WorkersTest, OneSlotTakesKernelsAndKindsInTurn) {
  AddJobs(40, {"a"});
  AddJobs(8, {"b"});
  Peer& peer = Connect(1, {"a", "b"});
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
  const Peer& peer = Connect(100);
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
  for (const Peer& peer : peers_) EXPECT_EQ(peer.running.size(), 3);
  EXPECT_LE(Pulls(), 3 * 4 + 9);
}

TEST_F(WorkersTest, SlotsThatWaitAtIdleKernelsAreRecalledForABusyOne) {
  const Peer& peer = Connect(40);
  for (int i = 0; i < 100; ++i) fake_.Add(2, {"a"});
  Pass();
  EXPECT_EQ(peer.running.size(), 40);
}

TEST_F(WorkersTest, ALoneSlotWaitsWhereItsLastJobWas) {
  Peer& peer = Connect(1);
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
  for (const Peer& peer : peers_) EXPECT_EQ(peer.running.size(), 1);
}

TEST_F(WorkersTest, ABlockedKernelStrandsASlotOnlyOnceAndItsLateLeaseIsHandedBack) {
  Peer& peer = Connect(1);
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
  Peer& peer = Connect(2);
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
  Peer& first = Connect(3);
  Peer& second = Connect(4, {"a", "a"});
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
  Peer& first = Connect(10);
  EXPECT_EQ(first.running.size(), 4);
  first.worker.End(absl::OkStatus());
  Peer& second = Connect(10, {"a"}, first.running);
  EXPECT_TRUE(second.running.empty());
  for (const v1::Lease& lease : first.running) second.Finish(lease);
  Pass();
  EXPECT_EQ(second.running.size(), 2);
  EXPECT_EQ(Connect(10).running.size(), 2);
}

TEST_F(WorkersTest, TheEndOfAStreamSaysWhoWasRunning) {
  AddJobs(3);
  AddJobs(1, {.kind = "a", .share = 1});
  Peer& peer = Connect(10);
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

TEST_F(WorkersTest, OneWorkerIsEmptiedForAnIsolatedJobAndKeptForItOnlyAWhile) {
  AddJobs(4);
  Peer& first = Connect(2);
  Peer& second = Connect(2);
  AddJobs(8);
  const std::string isolated = fake_.Add(1, {.kind = "a", .isolated = true});
  Pass();
  for (Peer* peer : {&first, &second}) {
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
  Peer& peer = Connect(2);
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
  Peer& peer = Connect(4);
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

TEST_F(WorkersTest, ALongJobIsHeldAndItsRevocationFreesNoSlot) {
  AddJobs(2);
  Peer& peer = Connect(1);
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
  Peer& first = Connect(2);
  first.worker.End(absl::OkStatus());
  fake_.Cancel(first.running[1].job());
  const Peer& second = Connect(2, {"a"}, first.running);
  EXPECT_NE(JobOf(first.running[0]).hold, 0);
  ASSERT_EQ(second.heard.revocations_size(), 1);
  EXPECT_EQ(second.heard.revocations(0).lease().job(), first.running[1].job());
  EXPECT_TRUE(second.running.empty());
}

TEST_F(WorkersTest, AHoldOutlastsAnOutageButAnOutcomeIsLeftToTheWorker) {
  AddJobs(1);
  Peer& peer = Connect(1);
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

TEST_F(WorkersTest, ASilentWorkerIsCutOffAndABlockedLoopIsNotItsSilence) {
  AddJobs(1);
  Peer& peer = Connect(1);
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
  Peer& peer = Connect(2);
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

TEST_F(WorkersTest, ACallerTakesNoSlotAndIsNoSuspectWhileItWaits) {
  AddJobs(3, {.kind = "a", .share = Occupancy::kAllShares});
  Peer& peer = Connect(1);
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
  Peer& peer = Connect(2);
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
  Peer& peer = Connect(1);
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
  Peer& peer = Connect(2, {"a", "b"});
  for (uint32_t i = 0; i < 5500; ++i) peer.Call(peer.running.at(0), i);
  Pass(Seconds(1));
  AddJobs(1, {.kind = "b"});
  Pass(Seconds(1));
  EXPECT_EQ(peer.running.size(), 2);
  AddJobs(1);
  Pass(Seconds(1));
  EXPECT_EQ(peer.running.size(), 2);
}

TEST_F(WorkersTest, SecondAnswersAndUnknownLeasesAreRefusedAndFreeNoSlot) {
  AddJobs(8);
  Peer& peer = Connect(1);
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
  Peer rude(broker_);
  rude.SetSlots(1);
  EXPECT_THAT(rude.reason(), HasSubstr("hello"));
  EXPECT_EQ(stats_->kind_count, 0);
}

TEST_F(WorkersTest, ResponsesAreSizedByBytesAndAWorkerThatDoesNotReadGetsNoMore) {
  Peer& peer = Connect(1000);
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
  Peer& peer = Connect(1);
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
