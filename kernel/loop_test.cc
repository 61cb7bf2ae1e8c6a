#include "kernel/loop.h"

#include <gmock/gmock.h>

#include <deque>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/phase_handles.h"
#include "kernel/test_support.h"
#include "kernel/testing.h"
#include "kernel/timer.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class LoopTest : public LoopFixture {};

TEST_F(LoopTest, RunsThePhasesInOrder) {
  Timer closed(loop_);
  Check check(loop_);
  Prepare prepare(loop_);
  Idle idle(loop_);
  Timer timer(loop_);
  Chore pending(Note("pending"));
  Chore mailbox(Note("mailbox"));
  Chore late_pending(Note("pending after poll"));
  closed.Close(Note("close"));
  loop_.QueueMailbox(mailbox);
  loop_.SetImmediate(Note("immediate"));
  check.Start(Note("check"));
  loop_.inbox()->Post([&] {
    loop_.QueuePending(late_pending);
    log_.emplace_back("poll");
  });
  prepare.Start(Note("prepare"));
  idle.Start(Note("idle"));
  loop_.QueuePending(pending);
  timer.Start(absl::ZeroDuration(), Note("timer"));
  loop_.QueueMicrotask(Note("microtask"));
  loop_.NextTick(Note("tick"));
  EXPECT_THAT(log_, IsEmpty());
  loop_.Run(RunMode::kNoWait);
  EXPECT_THAT(log_, ElementsAre("tick", "microtask", "timer", "pending", "idle", "prepare", "poll",
                                "pending after poll", "check", "immediate", "mailbox", "close"));
}

TEST_F(LoopTest, PhaseHandlesRunNewestFirstInEveryIteration) {
  Prepare old(loop_);
  Prepare young(loop_);
  old.Start(Note("old"));
  young.Start(Note("young"));
  loop_.Run(RunMode::kNoWait);
  loop_.Run(RunMode::kNoWait);
  EXPECT_THAT(log_, ElementsAre("young", "old", "young", "old"));
}

TEST_F(LoopTest, AHandleMayDestroyItselfAndItsNeighbour) {
  auto second = std::make_unique<Idle>(loop_);
  auto first = std::make_unique<Idle>(loop_);
  second->Start(Note("second"));
  first->Start([&, word = std::string(100, 'a')] {
    first.reset();
    second.reset();
    log_.push_back(word);
  });
  EXPECT_FALSE(loop_.Run());
  EXPECT_THAT(log_, ElementsAre(std::string(100, 'a')));
}

TEST_F(LoopTest, PendingGetsEightMorePassesAfterPoll) {
  int runs = 0;
  Chore again([&] {
    ++runs;
    loop_.QueuePending(again);
  });
  loop_.QueuePending(again);
  loop_.Run(RunMode::kNoWait);
  EXPECT_EQ(runs, 1 + 8);
}

TEST_F(LoopTest, CloseCallbacksRunNewestFirstAndNeverInsideClose) {
  Timer first(loop_);
  Timer second(loop_);
  Timer later(loop_);
  first.Start(absl::ZeroDuration(), Note("fired"));
  first.Close(Note("first"));
  first.Close(Note("again"));
  second.Close([&] {
    later.Close(Note("later"));
    log_.emplace_back("second");
  });
  EXPECT_THAT(log_, IsEmpty());
  EXPECT_TRUE(loop_.Run(RunMode::kNoWait));
  EXPECT_THAT(log_, ElementsAre("second", "first"));
  EXPECT_FALSE(loop_.Run(RunMode::kNoWait));
  EXPECT_THAT(log_, ElementsAre("second", "first", "later"));
}

TEST_F(LoopTest, ACloseCallbackMayDestroyItsHandle) {
  auto timer = std::make_unique<Timer>(loop_);
  timer->Close([&] { timer.reset(); });
  loop_.Run();
  EXPECT_EQ(timer, nullptr);
}

TEST_F(LoopTest, StopLetsTheIterationFinish) {
  Timer timer(loop_);
  timer.StartInterval(absl::Seconds(1), [&] {
    loop_.Stop();
    loop_.SetImmediate(Note("same iteration"));
  });
  EXPECT_TRUE(loop_.Run());
  EXPECT_THAT(log_, ElementsAre("same iteration"));
  EXPECT_EQ(sim_.elapsed(), absl::Seconds(1));
}

TEST_F(LoopTest, StopBeforeRunEndsOnlyTheNextRun) {
  loop_.SetImmediate(Note("immediate"));
  loop_.Stop();
  EXPECT_TRUE(loop_.Run());
  EXPECT_THAT(log_, IsEmpty());
  EXPECT_FALSE(loop_.Run());
  EXPECT_THAT(log_, ElementsAre("immediate"));
}

TEST_F(LoopTest, OnceWaitsForOneTimerAndCallsItOnce) {
  Timer timer(loop_);
  timer.StartInterval(absl::Seconds(1), Note("timer"));
  for (size_t runs = 1; runs <= 3; ++runs) {
    EXPECT_TRUE(loop_.Run(RunMode::kOnce));
    EXPECT_EQ(log_.size(), runs);
    EXPECT_EQ(sim_.elapsed(), absl::Seconds(runs));
  }
}

TEST_F(LoopTest, NeitherOnceNorNoWaitCallsADueIntervalTwice) {
  Timer timer(loop_);
  timer.StartInterval(absl::ZeroDuration(), Note("timer"));
  loop_.Run(RunMode::kOnce);
  EXPECT_EQ(log_.size(), 1);
  loop_.Run(RunMode::kNoWait);
  EXPECT_EQ(log_.size(), 2);
}

// On the simulated clock, a poll that blocks shows as time passing.
class PollTimeoutTest : public LoopTest {
 protected:
  PollTimeoutTest() {
    distant_.Start(absl::Hours(1), [] {});
  }

  // Arranges things just before poll, and says how long that poll then waited.
  absl::Duration WaitAfter(Callback arrange, RunMode mode = RunMode::kOnce) {
    Prepare prepare(loop_);
    prepare.Unref();
    prepare.Start(std::move(arrange));
    loop_.Run(mode);
    return sim_.elapsed();
  }

  Timer distant_{loop_};
  Timer timer_{loop_};
  Idle idle_{loop_};
  Chore job_{[] {}};
};

TEST_F(PollTimeoutTest, LastsUntilTheNearestTimerEvenAnUnreferencedOne) {
  timer_.Unref();
  EXPECT_EQ(WaitAfter([&] { timer_.Start(absl::Minutes(1), [] {}); }), absl::Minutes(1));
}

TEST_F(PollTimeoutTest, IsZeroInNoWait) {
  EXPECT_EQ(WaitAfter([] {}, RunMode::kNoWait), absl::ZeroDuration());
}

TEST_F(PollTimeoutTest, IsZeroWhileThereIsOtherWork) {
  EXPECT_EQ(WaitAfter([&] { loop_.Stop(); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { loop_.QueuePending(job_); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { loop_.SetImmediate(job_); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { loop_.QueueMailbox(job_); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { loop_.inbox()->Post([] {}); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { timer_.Close(); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { idle_.Start([] {}); }), absl::ZeroDuration());
  EXPECT_EQ(WaitAfter([&] { idle_.Stop(); }), absl::Hours(1));
}

TEST_F(PollTimeoutTest, IsZeroIfPrepareUnreferencesTheLastHandle) {
  EXPECT_EQ(WaitAfter([&] { distant_.Unref(); }, RunMode::kUntilDone), absl::ZeroDuration());
}

TEST_F(LoopTest, AnIdleHandleStarvesNothing) {
  Idle idle(loop_);
  Timer timer(loop_);
  int spins = 0;
  idle.Start([&] {
    ++spins;
    sim_.Block(absl::Milliseconds(1));
  });
  timer.Start(absl::Milliseconds(50), [&] { idle.Stop(); });
  EXPECT_FALSE(loop_.Run());
  EXPECT_EQ(spins, 50);
}

TEST_F(LoopTest, IsAliveForAReferencedActiveHandleARequestOrAClose) {
  Timer timer(loop_);
  EXPECT_FALSE(loop_.alive());
  timer.Start(absl::Seconds(1), Note("timer"));
  EXPECT_TRUE(loop_.alive());
  timer.Unref();
  timer.Unref();
  EXPECT_FALSE(loop_.Run());
  timer.Ref();
  EXPECT_TRUE(loop_.alive());
  timer.Ref();
  timer.Unref();
  EXPECT_FALSE(loop_.alive());

  loop_.BeginRequest();
  EXPECT_TRUE(loop_.alive());
  loop_.EndRequest();
  timer.Close();
  EXPECT_TRUE(loop_.alive());
  EXPECT_FALSE(loop_.Run());
  EXPECT_THAT(log_, IsEmpty());
}

TEST(LoopLifetimeTest, DestroyingALoopFreesItsCallbacksUnrun) {
  const auto calls = std::make_shared<int>(0);
  const auto count = [calls] { ++*calls; };
  std::shared_ptr<Inbox> inbox;
  {
    SimulatedLoop sim;
    inbox = sim.loop().inbox();
    sim.loop().NextTick(count);
    sim.loop().QueueMicrotask(count);
    sim.loop().SetImmediate(count);
    EXPECT_TRUE(inbox->Post(count));
  }
  EXPECT_FALSE(inbox->Post(count));
  EXPECT_EQ(*calls, 0);
  EXPECT_EQ(calls.use_count(), 2);
}

TEST(BudgetTest, EachPhaseDoesItsShareAndCarriesTheRestOverInOrder) {
  SimulatedLoop sim(
      {},
      {.timers = 2, .pending = 2, .posts = 2, .immediates = 2, .closes = 2, .mailbox_turns = 2});
  Loop& loop = sim.loop();
  std::string log;
  const auto note = [&log](const char* source, int i) {
    return [&log, source, i] { absl::StrAppend(&log, source, i, " "); };
  };
  std::deque<Timer> timers;
  std::deque<Chore> jobs;
  for (int i = 1; i <= 3; ++i) {
    timers.emplace_back(loop).Start(absl::ZeroDuration(), note("timer", i));
    loop.QueuePending(jobs.emplace_back(note("pending", i)));
    loop.inbox()->Post(note("post", i));
    loop.SetImmediate(note("immediate", i));
    loop.QueueMailbox(jobs.emplace_back(note("mailbox", i)));
    timers.emplace_back(loop).Close(note("close", i));
  }
  EXPECT_TRUE(loop.Run(RunMode::kNoWait));
  EXPECT_EQ(std::exchange(log, ""),
            "timer1 timer2 pending1 pending2 post1 post2 pending3 immediate1 immediate2 "
            "mailbox1 mailbox2 close3 close2 ");
  loop.inbox()->Post(note("post", 4));
  loop.SetImmediate(note("immediate", 4));
  EXPECT_FALSE(loop.Run());
  EXPECT_EQ(log, "timer3 post3 immediate3 immediate4 mailbox3 close1 post4 ");
}

TEST(BudgetTest, MailboxesGiveWayWhenTheirTimeIsUp) {
  SimulatedLoop sim({}, {.mailbox_time = absl::Milliseconds(3)});
  int turns = 0;
  Chore busy([&] {
    ++turns;
    sim.Block(absl::Milliseconds(1));
    sim.loop().QueueMailbox(busy);
  });
  sim.loop().QueueMailbox(busy);
  sim.loop().Run(RunMode::kNoWait);
  EXPECT_EQ(turns, 3);
}

TEST(BudgetTest, BusyDescriptorsTakeTurns) {
  SimulatedLoop sim({}, {.io_events = 2});
  std::vector<int> served;
  std::deque<ReadyDescriptor> descriptors;
  for (int i = 0; i < 4; ++i) descriptors.emplace_back(sim.loop(), [&, i] { served.push_back(i); });
  sim.loop().Run(RunMode::kNoWait);
  EXPECT_EQ(served.size(), 2);
  sim.loop().Run(RunMode::kNoWait);
  EXPECT_THAT(served, ::testing::UnorderedElementsAre(0, 1, 2, 3));
}

// Each hop finds the next loop asleep or about to be, so a lost wake-up hangs the test.
TEST(ThreadsTest, LoopsOnThreadsPassATokenAround) {
  constexpr int kLoops = 3;
  constexpr int kHops = 3000;
  std::vector<std::unique_ptr<Loop>> loops;
  for (int i = 0; i < kLoops; ++i) {
    loops.push_back(Loop::Create().value());
    loops.back()->BeginRequest();
  }
  std::vector<std::thread::id> visited;
  absl::AnyInvocable<void(int)> hop = [&](int number) {
    visited.push_back(std::this_thread::get_id());
    if (number >= kHops - kLoops) loops[number % kLoops]->EndRequest();
    if (++number < kHops) loops[number % kLoops]->inbox()->Post([&, number] { hop(number); });
  };
  loops[0]->inbox()->Post([&] { hop(0); });
  std::vector<std::jthread> threads;
  std::vector<std::thread::id> ids;
  ids.reserve(kLoops);
  for (const auto& loop : loops) ids.push_back(threads.emplace_back([&] { loop->Run(); }).get_id());
  threads.clear();
  ASSERT_EQ(visited.size(), kHops);
  for (int i = 0; i < kHops; ++i) ASSERT_EQ(visited[i], ids[i % kLoops]);
}

TEST(ThreadsTest, PostsFromEachThreadKeepTheirOrder) {
  constexpr int kThreads = 4;
  constexpr int kPosts = 5000;
  const std::unique_ptr<Loop> loop = Loop::Create().value();
  std::vector<int> next(kThreads);
  std::vector<std::jthread> threads;
  for (int& expected : next) {
    loop->BeginRequest();
    threads.emplace_back([&] {
      for (int i = 0; i < kPosts; ++i) loop->inbox()->Post([&, i] { ASSERT_EQ(expected++, i); });
      loop->inbox()->Post([&] { loop->EndRequest(); });
    });
  }
  loop->Run();
  EXPECT_THAT(next, ::testing::Each(kPosts));
}

TEST(ThreadsTest, ALoopMayBeDestroyedWhileOthersPostToIt) {
  for (int round = 0; round < 20; ++round) {
    std::unique_ptr<Loop> loop = Loop::Create().value();
    int delivered = 0;
    loop->BeginRequest();
    const std::jthread poster([&delivered, inbox = loop->inbox()] {
      while (inbox->Post([&delivered] { ++delivered; })) std::this_thread::yield();
    });
    loop->Run(RunMode::kOnce);
    loop.reset();
    EXPECT_GT(delivered, 0);
  }
}

}  // namespace
}  // namespace gyre
