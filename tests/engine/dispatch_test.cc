// Which jobs run, and in what order.

#include <algorithm>
#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "tests/engine/engine_test.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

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

}  // namespace
}  // namespace gyre
