#include "kernel/pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "kernel/testing.h"

namespace gyre {
namespace {

using ::absl::StatusCode;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::Le;

void Nothing() {}

// Keeps some of a pool's threads busy until it is released.
class Blocker {
 public:
  Blocker(SimulatedLoop& sim, int threads, Lane lane = Lane::kFast) : sim_(sim), started_(threads) {
    const auto work = [this] {
      started_.count_down();
      released_.wait();
    };
    for (int i = 0; i < threads; ++i) requests_.push_back(QueueWork(sim.loop(), work, {}, lane));
    started_.wait();
  }

  PoolRequest& request() { return requests_.front(); }

  void Release() {
    released_.count_down();
    sim_.pool().WaitUntilIdle();
  }

 private:
  SimulatedLoop& sim_;
  std::latch started_;
  std::latch released_{1};
  std::vector<PoolRequest> requests_;
};

class PoolTest : public ::testing::Test {
 protected:
  absl::AnyInvocable<void(absl::Status)> NoteCode() {
    return [this](const absl::Status& status) { codes_.push_back(status.code()); };
  }
  Callback CountRun() {
    return [this] { ++runs_; };
  }

  std::vector<StatusCode> codes_;
  std::atomic<int> runs_ = 0;
};

TEST_F(PoolTest, WorksOffTheLoopAndCompletesOnItInPoll) {
  SimulatedLoop sim;
  std::thread::id worker;
  std::thread::id completer;
  const PoolRequest request = QueueWork(
      sim.loop(), [&] { worker = std::this_thread::get_id(); },
      [&](const absl::Status&) {
        completer = std::this_thread::get_id();
        EXPECT_EQ(sim.loop().stats().phase.Get(), static_cast<int64_t>(Phase::kPoll));
      });
  EXPECT_FALSE(sim.loop().Run());
  EXPECT_NE(worker, std::thread::id());
  EXPECT_NE(worker, std::this_thread::get_id());
  EXPECT_EQ(completer, std::this_thread::get_id());
}

TEST_F(PoolTest, QueuedWorkCanBeCancelledAndRunningWorkCannot) {
  SimulatedLoop sim({.threads = 2});
  Blocker blocker(sim, 2);
  PoolRequest cancelled = QueueWork(sim.loop(), CountRun(), NoteCode());
  const PoolRequest kept = QueueWork(sim.loop(), CountRun(), NoteCode());
  EXPECT_EQ(sim.pool().stats().busy_threads.Get(), 2);
  EXPECT_EQ(sim.pool().stats().queued_tasks.Get(), 2);
  EXPECT_FALSE(blocker.request().Cancel());
  EXPECT_TRUE(cancelled.Cancel());
  EXPECT_FALSE(cancelled.Cancel());
  EXPECT_TRUE(codes_.empty());
  sim.loop().Run(RunMode::kNoWait);
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kCancelled));
  blocker.Release();
  sim.loop().Run();
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kCancelled, StatusCode::kOk));
  EXPECT_EQ(runs_, 1);
}

TEST_F(PoolTest, DestroyingARequestDropsItsCallbackAndFreesTheLoop) {
  SimulatedLoop sim({.threads = 1});
  Blocker blocker(sim, 1);
  PoolRequest queued = QueueWork(sim.loop(), CountRun(), NoteCode());
  queued = {};
  blocker.request() = {};
  EXPECT_FALSE(sim.loop().alive());
  blocker.Release();
  sim.loop().Run();
  EXPECT_EQ(runs_, 0);
  EXPECT_TRUE(codes_.empty());
}

TEST_F(PoolTest, AFullQueueRefusesWork) {
  SimulatedLoop sim({.threads = 1, .max_queued = 1});
  Blocker blocker(sim, 1);
  QueueWork(sim.loop(), CountRun(), NoteCode()).Detach();
  QueueWork(sim.loop(), CountRun(), NoteCode()).Detach();
  EXPECT_TRUE(codes_.empty());
  blocker.Release();
  sim.loop().Run();
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kResourceExhausted, StatusCode::kOk));
  EXPECT_EQ(runs_, 1);
}

TEST_F(PoolTest, SlowWorkTakesHalfOfTheThreadsRoundedUp) {
  SimulatedLoop sim({.threads = 3});
  Blocker slow(sim, 2, Lane::kSlow);
  for (int i = 0; i < 10; ++i) QueueWork(sim.loop(), CountRun(), {}, Lane::kSlow).Detach();
  QueueWork(sim.loop(), Nothing, NoteCode()).Detach();
  EXPECT_TRUE(sim.RunUntil([&] { return !codes_.empty(); }));
  EXPECT_EQ(runs_, 0);
  slow.Release();
  EXPECT_EQ(runs_, 10);
}

// Threads are woken one by one, each by the last. A break in that chain hangs the test.
TEST_F(PoolTest, ABurstOfWorkGetsEveryThread) {
  SimulatedLoop sim({.threads = 8});
  for (int round = 0; round < 50; ++round) {
    Blocker blocker(sim, 8);
    EXPECT_EQ(sim.pool().stats().busy_threads.Get(), 8);
    blocker.Release();
  }
}

// The next three tests keep brief work coming, and the queue short, so that the pool leaves it to
// one thread.

TEST_F(PoolTest, LongWorkInAStreamOfBriefWorkGetsEveryThread) {
  constexpr int kThreads = 4;
  const std::unique_ptr<Pool> pool = Pool::Create({.threads = kThreads}).value();
  const std::unique_ptr<Loop> loop = Loop::Create({.pool = pool.get()}).value();
  for (int round = 0; round < 20; ++round) {
    std::latch together(kThreads);
    const auto meet = [&] {
      together.arrive_and_wait();
      ++runs_;
    };
    for (int i = 0; i < 1000; ++i) {
      QueueWork(*loop, Nothing, {}).Detach();
      if (i % 64 == 0) loop->Run();
    }
    for (int i = 0; i < kThreads; ++i) QueueWork(*loop, meet, {}).Detach();
    loop->Run();
  }
  EXPECT_EQ(runs_, 20 * kThreads);
}

TEST_F(PoolTest, EachTaskOfAStreamIsRunAndCountedOnceOrElseCancelled) {
  constexpr int kTasks = 20'000;
  const std::unique_ptr<Pool> pool = Pool::Create().value();
  const std::unique_ptr<Loop> loop = Loop::Create({.pool = pool.get()}).value();
  int cancelled = 0;
  for (int i = 0; i < kTasks; ++i) {
    PoolRequest request = QueueWork(*loop, CountRun(), NoteCode());
    if (i % 50 == 0 && request.Cancel()) ++cancelled;
    request.Detach();
    if (i % 64 == 0) loop->Run();
  }
  pool->WaitUntilIdle();
  EXPECT_EQ(runs_, kTasks - cancelled);
  int64_t waits = 0;
  for (const Stat& bucket : pool->stats().wait.buckets) waits += bucket.Get();
  EXPECT_EQ(waits, kTasks - cancelled);
  loop->Run();
  EXPECT_EQ(std::ranges::count(codes_, StatusCode::kCancelled), cancelled);
  EXPECT_EQ(std::ranges::count(codes_, StatusCode::kOk), kTasks - cancelled);
}

TEST_F(PoolTest, AStreamMayFillTheQueueButNotOverfillIt) {
  constexpr int kLimit = 16;
  const std::unique_ptr<Pool> pool = Pool::Create({.threads = 2, .max_queued = kLimit}).value();
  const std::unique_ptr<Loop> loop = Loop::Create({.pool = pool.get()}).value();
  std::latch released(1);
  const auto block = [&] { released.wait(); };
  int left = 5000;
  std::function<void(const absl::Status&)> queue_next = [&](const absl::Status& status) {
    EXPECT_TRUE(status.ok()) << status;
    if (--left >= 0) QueueWork(*loop, Nothing, queue_next).Detach();
  };
  for (int i = 0; i < kLimit; ++i) queue_next(absl::OkStatus());
  loop->Run();
  for (int i = 0; i < 100; ++i) QueueWork(*loop, block, NoteCode()).Detach();
  released.count_down();
  loop->Run();
  // Each thread may have taken one off the queue.
  EXPECT_THAT(std::ranges::count(codes_, StatusCode::kOk), AllOf(Ge(kLimit), Le(kLimit + 2)));
}

TEST_F(PoolTest, LoopsOnThreadsShareOnePool) {
  const std::unique_ptr<Pool> pool = Pool::Create().value();
  std::vector<int> completed(3);
  std::vector<std::jthread> threads;
  threads.reserve(completed.size());
  for (int& count : completed) {
    threads.emplace_back([&] {
      const std::unique_ptr<Loop> loop = Loop::Create({.pool = pool.get()}).value();
      const auto done = [&count, asker = std::this_thread::get_id()](const absl::Status& status) {
        if (status.ok() && std::this_thread::get_id() == asker) ++count;
      };
      for (int i = 0; i < 2000; ++i) {
        QueueWork(*loop, CountRun(), done, i % 3 == 0 ? Lane::kSlow : Lane::kFast).Detach();
        if (i % 10 == 9) loop->Run();
      }
    });
  }
  threads.clear();
  EXPECT_THAT(completed, Each(2000));
  EXPECT_EQ(runs_, 6000);
}

TEST_F(PoolTest, WorkMayOutliveItsLoop) {
  const std::unique_ptr<Pool> pool = Pool::Create().value();
  std::unique_ptr<Loop> loop = Loop::Create({.pool = pool.get()}).value();
  std::latch loop_gone(1);
  const auto work = [&] {
    loop_gone.wait();
    ++runs_;
  };
  QueueWork(*loop, work, NoteCode()).Detach();
  loop.reset();
  loop_gone.count_down();
  pool->WaitUntilIdle();
  EXPECT_EQ(runs_, 1);
  EXPECT_TRUE(codes_.empty());
}

TEST_F(PoolTest, ALoopWithoutAPoolRefusesWork) {
  const std::unique_ptr<Loop> loop = Loop::Create().value();
  QueueWork(*loop, CountRun(), NoteCode()).Detach();
  loop->Run();
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kFailedPrecondition));
}

TEST_F(PoolTest, RefusesANumberOfThreadsOutOfRange) {
  EXPECT_EQ(Pool::Create({.threads = 0}).status(),
            absl::InvalidArgumentError("a pool has 1 to 1024 threads, not 0"));
  EXPECT_TRUE(absl::IsInvalidArgument(Pool::Create({.threads = 1025}).status()));
}

}  // namespace
}  // namespace gyre
