// What waits for the disk and what does not, shown with a disk that sticks or fails.

#include <string>

#include "tests/engine/engine_test.h"

namespace gyre {
namespace {

// Leases run by the loop's clock, which is the real one, and nothing happens when one does not end.
void RunPastLeaseGrace(Cluster& cluster) {
  const absl::Time end = absl::Now() + cluster.settings.lease_grace + absl::Milliseconds(500);
  cluster.RunUntil([end] { return absl::Now() > end; });
}

TEST_F(EngineTest, NothingIsAcknowledgedOrRunBeforeItIsDurable) {
  cluster_.Start();
  cluster_.disk.stuck = true;
  Client client(cluster_.router());
  client.Send(Submission(JobFor("note", "k", "a"), /*wait=*/true));
  cluster_.RunUntil([&] { return cluster_.disk.appends == 1; });
  TurnAWhile();
  EXPECT_TRUE(client.replies[0].empty());
  EXPECT_TRUE(ran_.empty());

  cluster_.disk.stuck = false;
  cluster_.RunUntil([&] { return client.idle(); });
  EXPECT_EQ(client.replies[0].back().report().job().result(), "noted");
}

TEST_F(EngineTest, NoResultOrStateIsSeenBeforeItIsDurable) {
  cluster_.handlers.push_back({"jam", [this](Job& job) {
                                 cluster_.disk.stuck = true;
                                 return Note(job);
                               }});
  cluster_.Start();
  const v1::Job job = cluster_.Submit(JobFor("jam", "k", "a"));
  cluster_.RunUntil([&] { return !ran_.empty(); });

  Client client(cluster_.router());
  internal::Request request;
  request.set_get(*ParseJobId(job.id()));
  client.Send(request);
  request.mutable_state()->set_kind("jam");
  request.mutable_state()->set_key("k");
  client.Send(request);
  TurnAWhile();
  EXPECT_TRUE(client.replies[0].empty());
  EXPECT_TRUE(client.replies[1].empty());

  cluster_.disk.stuck = false;
  cluster_.RunUntil([&] { return client.idle(); });
  EXPECT_EQ(client.replies[0].back().report().job().result(), "noted");
  EXPECT_EQ(client.replies[1].back().actor().state(), "a");
}

TEST_F(EngineTest, AFailedCommitIsNotAcknowledgedOrTriedAgain) {
  cluster_.Start();
  cluster_.Wait(cluster_.Submit(JobFor("note", "k", "kept")).id());
  const int appends = cluster_.disk.appends;
  cluster_.disk.full = true;
  {
    Client client(cluster_.router());
    client.Send(Submission(JobFor("note", "k", "lost")));
    cluster_.RunUntil([&] { return !cluster_.first().failure.ok(); });
    cluster_.disk.full = false;
    client.Send(Submission(JobFor("note", "", "also lost")));
    TurnAWhile();
    EXPECT_TRUE(client.replies[0].empty() && client.replies[1].empty());
  }
  EXPECT_EQ(cluster_.first().failure.message(), "the disk is full");
  EXPECT_EQ(cluster_.disk.appends, appends + 1);

  cluster_.Restart();
  EXPECT_EQ(cluster_.State("note", "k"), "kept");
  EXPECT_EQ(cluster_.List().size(), 1);
}

// A kernel whose clock stood still trusts its lease, though it has been replaced.
class ReplacedKernelTest : public EngineTest {
 protected:
  void ExpectDeniedOnlyPastTheFence(const internal::Request& request, absl::StatusCode denial) {
    static Stat endless_lease;
    endless_lease.Set(INT64_MAX);
    cluster_.store_options.lease_until_ns = &endless_lease;
    cluster_.Start();
    EXPECT_EQ(cluster_.Ask(request).report().code(), static_cast<int>(denial));

    cluster_.disk.full = true;
    Client client(cluster_.router());
    client.Send(request);
    cluster_.RunUntil([&] { return !cluster_.first().failure.ok() || client.idle(); });
    TurnAWhile();
    EXPECT_TRUE(client.replies[0].empty());
  }
};

TEST_F(ReplacedKernelTest, DeniesNoJob) {
  internal::Request get;
  get.set_get(MakeJobId(1, 0));
  ExpectDeniedOnlyPastTheFence(get, absl::StatusCode::kNotFound);
}

TEST_F(ReplacedKernelTest, DeniesNoLease) {
  internal::Request hold;
  hold.mutable_hold()->set_job(FormatJobId(MakeJobId(1, 0)));
  hold.mutable_hold()->set_number(2);
  ExpectDeniedOnlyPastTheFence(hold, absl::StatusCode::kAborted);
}

TEST_F(EngineTest, ALeaseDoesNotRunOutWhileItsOwnCommitIsStuck) {
  cluster_.settings.lease_grace = absl::ZeroDuration();
  const uint64_t kernel = cluster_.Start();
  const std::string id = cluster_.Submit(JobFor("remote")).id();
  const int appends = cluster_.disk.appends;
  cluster_.disk.stuck = true;
  Client client(cluster_.router());
  client.SendTo(kernel, PullOf("remote"));
  cluster_.RunUntil([&] { return cluster_.disk.appends > appends; });
  RunPastLeaseGrace(cluster_);
  EXPECT_EQ(cluster_.Sum("remote", &KindStats::running), 1);

  cluster_.disk.stuck = false;
  cluster_.RunUntil([&] { return cluster_.Sum("remote", &KindStats::attempts_lost) == 1; });
  EXPECT_EQ(FormatJobId(client.leased.at(0).lease.first), id);
}

TEST_F(EngineTest, ALeaseDoesNotRunOutWhileItsOutcomeWaitsForARead) {
  cluster_.settings.lease_grace = absl::Seconds(1);
  cluster_.Start();
  const std::string id = cluster_.Submit(JobFor("remote", "k")).id();
  cluster_.Submit(JobFor("remote", "k"));
  // The job behind it is then on disk.
  cluster_.Restart();
  const LeaseKey lease = cluster_.Pull(PullOf("remote")).at(0).lease;

  cluster_.disk.reads_stuck = true;
  Requester worker(cluster_.router(), cluster_.router(), [](const Answer&) {});
  worker.Complete(0, {{{.lease = lease}}});
  RunPastLeaseGrace(cluster_);
  EXPECT_FALSE(worker.idle());
  cluster_.disk.reads_stuck = false;
  cluster_.RunUntil([&] { return worker.idle(); });
  EXPECT_EQ(cluster_.Get(id).status(), v1::JOB_STATUS_SUCCEEDED);
}

TEST_F(EngineTest, AJobIsAcceptedAndLeasedInOneCommitAndItsOutcomeLeasesTheNext) {
  const uint64_t kernel = cluster_.Start();
  Client client(cluster_.router());
  client.SendTo(kernel, PullOf("remote", /*slots=*/1, /*ticket=*/1));
  TurnAWhile();
  cluster_.Submit(JobFor("remote", "k"));
  cluster_.RunUntil([&] { return client.idle(); });
  EXPECT_EQ(cluster_.disk.appends.exchange(0), 1);

  const std::string next = cluster_.Submit(JobFor("remote", "k")).id();
  cluster_.disk.appends = 0;
  Requester worker(cluster_.router(), cluster_.router(), [](const Answer&) {});
  worker.Complete(0, {{{.lease = client.leased.at(0).lease}}});
  client.SendTo(kernel, PullOf("remote", /*slots=*/1, /*ticket=*/2));
  cluster_.RunUntil([&] { return client.idle() && worker.idle(); });
  EXPECT_EQ(FormatJobId(client.leased.at(1).lease.first), next);
  EXPECT_EQ(cluster_.disk.appends, 1);
}

TEST_F(EngineTest, AFollowUpInTheSameKernelIsAcceptedInTheCommitOfItsCause) {
  cluster_.handlers.push_back({"send", [](Job& job) -> Task<Result> {
                                 job.Send({.kind = "idle"});
                                 co_return "";
                               }});
  cluster_.Start();
  cluster_.Ask(Submission(JobFor("send"), /*wait=*/true));
  EXPECT_EQ(cluster_.Sum("idle", &KindStats::submitted), 1);
}

TEST_F(EngineTest, WhenCheckpointsFallBehindOnlyTheFloodWaits) {
  cluster_.Start();
  cluster_.disk.checkpoints_stuck = true;
  Client flood(cluster_.router());
  flood.Submit(JobFor("idle", "", std::string(4000, 'x')), 10'000);
  cluster_.RunUntil([&] { return cluster_.Sum("idle", &KindStats::submitted) > 4000; });
  EXPECT_EQ(cluster_.Wait(cluster_.Submit(JobFor("note")).id()).result(), "noted");
  EXPECT_LT(cluster_.Sum("idle", &KindStats::queued), 6000);

  cluster_.disk.checkpoints_stuck = false;
  cluster_.RunUntil([&] { return flood.idle(); });
  EXPECT_EQ(cluster_.Sum("idle", &KindStats::queued), 10'000);
}

TEST_F(EngineTest, AFloodThatFallsDueDoesNotHoldUpAnotherKind) {
  cluster_.Start();
  v1::JobSpec many = JobFor("idle", "", std::string(16'000, 'x'));
  SetDuration(*many.mutable_delay(), kDay);
  cluster_.SubmitCopies(many, 7000);
  v1::JobSpec one = JobFor("note");
  SetDuration(*one.mutable_delay(), 2 * kDay);
  const std::string id = cluster_.Submit(one).id();
  cluster_.Restart();

  cluster_.disk.checkpoints_stuck = true;
  cluster_.clock_offset = 3 * kDay;
  EXPECT_EQ(cluster_.Wait(id).result(), "noted");
  EXPECT_GT(cluster_.Sum("idle", &KindStats::scheduled), 0);
  cluster_.disk.checkpoints_stuck = false;
  cluster_.RunUntil([&] { return cluster_.Sum("idle", &KindStats::queued) == 7000; });
}

TEST_F(EngineTest, IdleActorsStayInMemoryWhileThereIsRoom) {
  cluster_.Start();
  EXPECT_EQ(ActorsReadForARound(), 20);
  EXPECT_EQ(ActorsReadForARound(), 0);

  cluster_.settings.cache_bytes = 0;
  cluster_.Restart();
  ActorsReadForARound();
  EXPECT_GE(ActorsReadForARound(), 20);
}

}  // namespace
}  // namespace gyre
