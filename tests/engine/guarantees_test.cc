// What processes cannot show: a disk that sticks or fails, and a wall clock that steps.

#include <algorithm>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/sleep.h"
#include "tests/engine/cluster.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr absl::Duration kDay = absl::Hours(24);

class EngineTest : public testing::Test {
 protected:
  EngineTest() {
    cluster_.handlers = {
        {"note", [this](Job& job) { return Note(job); }},
        {"other", [this](Job& job) { return Note(job); }},
        {"fail", [](Job&) -> Task<Result> { co_return absl::UnavailableError("not now"); }},
        {"hang", [this](Job& job) { return Hang(job); }}};
  }

  Task<Result> Note(Job& job) {
    ran_.emplace_back(job.payload());
    if (!job.key().empty()) job.SetState(std::string(job.payload()));
    co_return "noted";
  }

  Task<Result> Hang(Job& job) {
    ran_.emplace_back(job.payload());
    co_await Sleep(kDay);
    co_return "";
  }

  void TurnAWhile() {
    for (int i = 0; i < 200; ++i) cluster_.Turn();
  }

  // Queues jobs while their kinds have no handler, and starts a kernel that has.
  void QueueThenServe(const std::vector<v1::JobSpec>& jobs) {
    auto handlers = std::exchange(cluster_.handlers, {});
    cluster_.Start();
    for (const v1::JobSpec& job : jobs) cluster_.Submit(job);
    cluster_.handlers = std::move(handlers);
    cluster_.Restart();
    cluster_.RunUntil([&] { return ran_.size() == jobs.size(); });
  }

  // Runs a job on each of 20 keys, and lets those jobs leave memory.
  int ActorsReadForARound() {
    for (int key = 0; key < 20; ++key) {
      cluster_.Ask(Submission(JobFor("note", std::to_string(key), "state"), /*wait=*/true));
    }
    bool swept = false;
    Store& store = cluster_.first().store();
    store.Sync([&] { store.AfterLookups([&] { swept = true; }); });
    cluster_.RunUntil([&] { return swept; });
    return cluster_.disk.actors_read.exchange(0);
  }

  std::vector<std::string> ran_;
  Cluster cluster_;
};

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

TEST_F(EngineTest, AKernelThatCannotCommitToASharedStoreDeniesNoJob) {
  static Stat endless_lease;
  endless_lease.Set(INT64_MAX);
  cluster_.store_options.lease_until_ns = &endless_lease;
  cluster_.Start();
  internal::Request get;
  get.set_get(MakeJobId(1, 0));
  EXPECT_EQ(cluster_.Ask(get).report().code(), static_cast<int>(absl::StatusCode::kNotFound));

  cluster_.disk.full = true;
  Client client(cluster_.router());
  client.Send(get);
  cluster_.RunUntil([&] { return !cluster_.first().failure.ok() || client.idle(); });
  TurnAWhile();
  EXPECT_TRUE(client.replies[0].empty());
}

TEST_F(EngineTest, AJobDelayedByMonthsRunsWhenTheClockSaysSo) {
  cluster_.Start();
  v1::JobSpec late = JobFor("note", "k", "late");
  SetDuration(*late.mutable_delay(), 90 * kDay);
  const std::string id = cluster_.Submit(late).id();
  cluster_.Restart();

  // Each step of the clock has been noticed once a job that was due within it has run.
  v1::JobSpec sooner = JobFor("note", "k", "sooner");
  SetDuration(*sooner.mutable_delay(), 88 * kDay);
  const std::string sooner_id = cluster_.Submit(sooner).id();
  cluster_.clock_offset = 89 * kDay;
  cluster_.Wait(sooner_id);
  EXPECT_EQ(cluster_.Get(id).status(), v1::JOB_STATUS_SCHEDULED);
  cluster_.clock_offset = 91 * kDay;
  cluster_.Wait(id);
  EXPECT_THAT(ran_, ElementsAre("sooner", "late"));
}

TEST_F(EngineTest, OrderAndIdsSurviveAClockThatStepsBack) {
  auto handlers = std::exchange(cluster_.handlers, {});
  cluster_.Start();
  std::vector<std::string> ids;
  for (const char* payload : {"1", "2", "3", "4"}) {
    ids.push_back(cluster_.Submit(JobFor("note", "k", payload)).id());
    cluster_.clock_offset -= kDay;
    if (ids.size() % 2 == 0) cluster_.Restart();
  }
  cluster_.handlers = std::move(handlers);
  cluster_.Restart();
  cluster_.Wait(ids.back());
  EXPECT_TRUE(std::ranges::is_sorted(ids));
  EXPECT_THAT(ran_, ElementsAre("1", "2", "3", "4"));
}

TEST_F(EngineTest, AScheduleThatMissedManyTimesRunsOnce) {
  cluster_.Start();
  internal::Request put;
  put.mutable_put_schedule()->set_name("yearly");
  put.mutable_put_schedule()->set_cron("@yearly");
  *put.mutable_put_schedule()->mutable_job() = JobFor("note", "k", "tick");
  const absl::Duration due = ToDuration(cluster_.Ask(put).schedule().next());

  cluster_.clock_offset = absl::UnixEpoch() + due + (10 * 365 + 100) * kDay - absl::Now();
  cluster_.Restart();
  cluster_.RunUntil([&] { return cluster_.Sum("note", &KindStats::succeeded) > 0; });
  cluster_.Restart();
  internal::Request list;
  list.mutable_list_schedules();
  const v1::ListSchedulesResponse listed = cluster_.Ask(list).schedules();
  ASSERT_EQ(listed.schedules_size(), 1);
  EXPECT_GT(ToDuration(listed.schedules(0).next()), due + 11 * 364 * kDay);
  EXPECT_EQ(cluster_.List().size(), 1);
  EXPECT_THAT(ran_, ElementsAre("tick"));
}

TEST_F(EngineTest, BackoffDoublesUpToItsCapAndHoldsTheKey) {
  cluster_.settings.policies["fail"] = {
      .max_attempts = 5, .backoff = absl::Hours(1), .max_backoff = absl::Hours(5)};
  cluster_.Start();
  const std::string id = cluster_.Submit(JobFor("fail", "k")).id();
  const std::string behind = cluster_.Submit(JobFor("fail", "k")).id();
  for (const double hours : {1, 2, 4, 4}) {
    cluster_.RunUntil([&] { return cluster_.Sum("fail", &KindStats::attempts_failed) == 1; });
    const v1::Job job = cluster_.Get(id);
    ASSERT_EQ(job.status(), v1::JOB_STATUS_RETRYING);
    EXPECT_EQ(cluster_.Get(behind).status(), v1::JOB_STATUS_BLOCKED);
    const absl::Duration wait =
        ToDuration(job.next_attempt()) - ToDuration(job.errors().rbegin()->time());
    EXPECT_GE(wait, absl::Hours(hours) - absl::Seconds(1));
    EXPECT_LE(wait, absl::Hours(hours * 1.25) + absl::Minutes(1));
    cluster_.Crash(cluster_.incarnations()[0]);
    cluster_.clock_offset += wait;
    cluster_.Start();
  }
  const v1::Job job = cluster_.Wait(id);
  EXPECT_EQ(job.status(), v1::JOB_STATUS_FAILED);
  EXPECT_EQ(job.attempt(), 5);
  EXPECT_EQ(job.error(), "not now");
}

TEST_F(EngineTest, PriorityChoosesBetweenActorsAndNeverWithinOne) {
  std::vector<v1::JobSpec> jobs = {JobFor("note", "a", "a low"), JobFor("note", "a", "a high"),
                                   JobFor("note", "", "plain"), JobFor("note", "b", "b middle")};
  jobs[0].set_priority(-1);
  jobs[1].set_priority(100);
  jobs[3].set_priority(50);
  QueueThenServe(jobs);
  EXPECT_THAT(ran_, ElementsAre("b middle", "plain", "a low", "a high"));
}

TEST_F(EngineTest, ABacklogOfOneKindDoesNotHoldUpAnother) {
  std::vector<v1::JobSpec> jobs(100, JobFor("note", "", "many"));
  jobs.push_back(JobFor("other", "", "one"));
  QueueThenServe(jobs);
  EXPECT_LT(std::ranges::find(ran_, "one") - ran_.begin(), 50);
}

TEST_F(EngineTest, RepeatedDeathsNarrowByHalvesAndOnlyTheOneToBlameFails) {
  uint64_t kernel = cluster_.Start();
  std::map<std::string, std::string> ids;
  for (const char* name : {"a", "b", "c", "d"}) {
    ids[name] = cluster_.Submit(JobFor("hang", name, name)).id();
  }
  // The supervisor sees these on the kernel's threads.
  const auto crash_with = [&](const std::vector<std::string>& names) {
    std::vector<internal::Suspect> suspects(names.size());
    for (size_t i = 0; i < names.size(); ++i) suspects[i].set_job(*ParseJobId(ids.at(names[i])));
    ran_.clear();
    cluster_.Crash(kernel, suspects);
    kernel = cluster_.Start();
  };
  const auto running_once = [&](size_t count) {
    cluster_.RunUntil([&] { return ran_.size() >= count; });
    EXPECT_EQ(cluster_.List().size(), 4);
    EXPECT_EQ(cluster_.Sum("hang", &KindStats::running), count);
    return ran_;
  };
  crash_with(running_once(4));
  crash_with(running_once(4));
  const std::vector<std::string> pair = running_once(2);
  crash_with(pair);
  for (const std::string& name : running_once(2)) {
    EXPECT_EQ(std::ranges::count(pair, name), 0);
    ran_.clear();
    cluster_.Cancel(ids[name]);
  }
  const std::string killer = running_once(1).at(0);
  const std::string other = pair[0] == killer ? pair[1] : pair[0];
  // The first isolates it, and the next three are its own.
  for (int death = 0; death < 4; ++death) {
    EXPECT_NE(cluster_.Get(ids[killer]).status(), v1::JOB_STATUS_FAILED);
    crash_with({killer});
  }
  EXPECT_THAT(cluster_.Wait(ids[killer]).error(), HasSubstr("its kernel was crashed by the test"));
  cluster_.RunUntil([&] { return std::ranges::count(ran_, other) > 0; });
  EXPECT_EQ(cluster_.Get(ids[other]).attempt(), 1);
}

TEST_F(EngineTest, WorkThatIsStillQueuedOnThePoolGoesWithItsJob) {
  std::atomic<int> began = 0;
  std::atomic<bool> hold = true;
  cluster_.handlers.push_back({"pool", [&](Job& job) {
                                 return job.Offload([&] {
                                   ++began;
                                   while (hold) std::this_thread::yield();
                                   return std::string();
                                 });
                               }});
  cluster_.Start();
  const int threads = PoolOptions().threads;
  for (int i = 0; i < threads; ++i) cluster_.Submit(JobFor("pool"));
  cluster_.RunUntil([&] { return began == threads; });
  const std::string queued = cluster_.Submit(JobFor("pool", "k")).id();
  cluster_.RunUntil([&] { return cluster_.Sum("pool", &KindStats::running) == threads + 1; });

  EXPECT_EQ(cluster_.Cancel(queued).job().status(), v1::JOB_STATUS_CANCELLED);
  hold = false;
  cluster_.Wait(cluster_.Submit(JobFor("pool", "k")).id());
  cluster_.RunUntil([&] { return cluster_.Sum("pool", &KindStats::running) == 0; });
  EXPECT_EQ(began, threads + 1);
}

TEST_F(EngineTest, ALeaseDoesNotRunOutWhileItsOwnCommitIsStuck) {
  cluster_.settings.lease_grace = absl::ZeroDuration();
  const uint64_t kernel = cluster_.Start();
  const std::string id = cluster_.Submit(JobFor("remote")).id();
  const int appends = cluster_.disk.appends;
  cluster_.disk.stuck = true;
  Client client(cluster_.router());
  internal::Request pull;
  pull.mutable_pull()->set_kind("remote");
  pull.mutable_pull()->set_slots(1);
  client.SendTo(kernel, pull);
  cluster_.RunUntil([&] { return cluster_.disk.appends > appends; });
  const absl::Time well_past_grace = absl::Now() + absl::Milliseconds(300);
  cluster_.RunUntil([&] { return absl::Now() > well_past_grace; });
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
  Client client(cluster_.router());
  internal::Request pull;
  pull.mutable_pull()->set_kind("remote");
  pull.mutable_pull()->set_slots(1);
  client.SendTo(cluster_.incarnations().front(), pull);
  cluster_.RunUntil([&] { return client.idle(); });

  cluster_.disk.reads_stuck = true;
  Requester worker(cluster_.router(), cluster_.router(), [](const Answer&) {});
  worker.Complete(0, {{{.lease = client.leased.at(0).lease}}});
  const absl::Time well_past_grace = absl::Now() + absl::Milliseconds(1500);
  cluster_.RunUntil([&] { return absl::Now() > well_past_grace; });
  EXPECT_FALSE(worker.idle());
  cluster_.disk.reads_stuck = false;
  cluster_.RunUntil([&] { return worker.idle(); });
  EXPECT_EQ(cluster_.Get(id).status(), v1::JOB_STATUS_SUCCEEDED);
}

TEST_F(EngineTest, AJobIsAcceptedAndLeasedInOneCommitAndItsOutcomeLeasesTheNext) {
  const uint64_t kernel = cluster_.Start();
  Client client(cluster_.router());
  const auto pull = [&](uint64_t ticket) {
    internal::Request request;
    request.mutable_pull()->set_kind("remote");
    request.mutable_pull()->set_slots(1);
    request.mutable_pull()->set_ticket(ticket);
    client.SendTo(kernel, request);
  };
  pull(1);
  TurnAWhile();
  cluster_.Submit(JobFor("remote", "k"));
  cluster_.RunUntil([&] { return client.idle(); });
  EXPECT_EQ(cluster_.disk.appends.exchange(0), 1);

  const std::string next = cluster_.Submit(JobFor("remote", "k")).id();
  cluster_.disk.appends = 0;
  Requester worker(cluster_.router(), cluster_.router(), [](const Answer&) {});
  worker.Complete(0, {{{.lease = client.leased.at(0).lease}}});
  pull(2);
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

TEST_F(EngineTest, RunsAreReadBackFromDiskInOrderRoundAJobThatWasCancelled) {
  auto handlers = std::exchange(cluster_.handlers, {});
  cluster_.Start();
  std::string cancelled;
  {
    Client client(cluster_.router());
    for (const char* payload : {"a", "b"}) client.Submit(JobFor("note", "", payload), 300);
    cluster_.RunUntil([&] { return client.idle(); });
    cancelled = client.replies.at(100).at(0).report().job().id();
  }
  cluster_.Restart();
  EXPECT_EQ(cluster_.Cancel(cancelled).job().status(), v1::JOB_STATUS_CANCELLED);
  cluster_.handlers = std::move(handlers);
  cluster_.Restart();
  cluster_.RunUntil([&] { return cluster_.Sum("note", &KindStats::succeeded) == 599; });
  std::vector<std::string> expected(599, "b");
  std::fill_n(expected.begin(), 299, "a");
  EXPECT_EQ(ran_, expected);
  EXPECT_EQ(cluster_.List().size(), 600);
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
  {
    Client flood(cluster_.router());
    flood.Submit(many, 7000);
    cluster_.RunUntil([&] { return flood.idle(); });
  }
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

TEST_F(EngineTest, AFailedJobExpiresAndFreesItsIdempotencyKey) {
  cluster_.Start();
  v1::JobSpec job = JobFor("fail", "k");
  job.set_max_attempts(1);
  job.set_idempotency_key("once");
  const std::string id = cluster_.Submit(job).id();
  cluster_.Wait(id);
  cluster_.clock_offset = 13 * kDay;
  cluster_.Restart();
  EXPECT_EQ(cluster_.Submit(job).id(), id);

  cluster_.clock_offset = 15 * kDay;
  cluster_.RunUntil([&] { return cluster_.Sum("fail", &KindStats::failed_kept) == 0; });
  EXPECT_TRUE(cluster_.List().empty());
  EXPECT_NE(cluster_.Submit(job).id(), id);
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

TEST_F(EngineTest, AResentJobIsTheFirstOneEvenAfterACrash) {
  cluster_.Start();
  internal::Request request = Submission(JobFor("note", "", "a"), /*wait=*/true);
  request.mutable_submit()->mutable_token()->set_sender(7);
  const std::string id = cluster_.Ask(request).report().job().id();
  cluster_.Restart();
  EXPECT_EQ(cluster_.Ask(request).report().job().id(), id);
  EXPECT_THAT(ran_, ElementsAre("a"));
}

TEST_F(EngineTest, TheFirstCopyOfAResendThatWasRefusedComesTooLate) {
  cluster_.settings.limits.max_key_backlog = 1;
  cluster_.Start();
  const v1::Job in_the_way = cluster_.Submit(JobFor("idle", "k"));
  internal::Request request = Submission(JobFor("idle", "k"));
  internal::Token& token = *request.mutable_submit()->mutable_token();
  token.set_sender(7);
  token.set_stream(2);
  EXPECT_THAT(cluster_.Ask(request).report().message(), HasSubstr("--max-key-backlog"));
  cluster_.Cancel(in_the_way.id());
  cluster_.Restart();
  token.set_stream(1);
  EXPECT_THAT(cluster_.Ask(request).report().message(), HasSubstr("a later stream"));
  token.set_stream(3);
  EXPECT_EQ(cluster_.Ask(request).report().job().status(), v1::JOB_STATUS_QUEUED);
}

TEST_F(EngineTest, AFullBacklogRefusesItsKeyAloneAndNeverAFollowUp) {
  cluster_.settings.limits.max_key_backlog = 2;
  cluster_.handlers.push_back({"fan", [](Job& job) -> Task<Result> {
                                 job.Send({.kind = "idle", .key = "full"});
                                 co_return "";
                               }});
  cluster_.Start();
  cluster_.Submit(JobFor("idle", "full"));
  cluster_.Submit(JobFor("idle", "full"));
  cluster_.Restart();
  EXPECT_THAT(cluster_.Ask(Submission(JobFor("idle", "full"))).report().message(),
              HasSubstr("--max-key-backlog"));
  cluster_.Submit(JobFor("idle", "another"));
  cluster_.Submit(JobFor("fan"));
  cluster_.RunUntil([&] { return cluster_.Sum("idle", &KindStats::blocked) == 2; });
}

}  // namespace
}  // namespace gyre
