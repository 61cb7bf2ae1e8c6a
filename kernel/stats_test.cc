#include "kernel/stats.h"

#include <gmock/gmock.h>

#include <vector>

#include "kernel/lag_probe.h"
#include "kernel/phase_handles.h"
#include "kernel/test_support.h"
#include "kernel/timer.h"

namespace gyre {
namespace {

using ::absl::Milliseconds;
using ::absl::Seconds;
using ::testing::ElementsAre;

int64_t Count(const Histogram& histogram) {
  int64_t count = 0;
  for (const Stat& bucket : histogram.buckets) count += bucket.Get();
  return count;
}

// The upper bound of the bucket that holds the quantile.
absl::Duration Quantile(const Histogram& histogram, double quantile) {
  double left = quantile * static_cast<double>(Count(histogram));
  for (size_t i = 0; i < Histogram::kBoundsNs.size(); ++i) {
    left -= static_cast<double>(histogram.buckets[i].Get());
    if (left <= 0) return absl::Nanoseconds(Histogram::kBoundsNs[i]);
  }
  return absl::InfiniteDuration();
}

class StatsTest : public LoopFixture {
 protected:
  Callback Busy(absl::Duration duration) {
    return [this, duration] { sim_.Block(duration); };
  }

  const LoopStats& stats_ = loop_.stats();
  Timer timer_{loop_};
  Histogram lag_;
};

TEST_F(StatsTest, EachPhaseIsChargedItsCallbacksAndTheirTicks) {
  Chore pending(Busy(Seconds(2)));
  Chore mailbox(Busy(Seconds(30)));
  Idle idle(loop_);
  Prepare prepare(loop_);
  Timer closed(loop_);
  timer_.Start(absl::ZeroDuration(), [&] { loop_.NextTick(Busy(Seconds(1))); });
  loop_.QueuePending(pending);
  idle.Start(Busy(Seconds(3)));
  prepare.Start(Busy(Seconds(4)));
  loop_.inbox()->Post(Busy(Seconds(5)));
  loop_.SetImmediate(Busy(Seconds(6)));
  loop_.QueueMailbox(mailbox);
  closed.Close(Busy(Seconds(7)));
  loop_.Run(RunMode::kNoWait);

  std::vector<int64_t> seconds;
  seconds.reserve(stats_.phase_ns.size());
  for (const Stat& spent : stats_.phase_ns) seconds.push_back(spent.Get() / 1'000'000'000);
  EXPECT_THAT(seconds, ElementsAre(1, 2, 3, 4, 5, 36, 7));
  EXPECT_EQ(stats_.waiting_ns.Get(), 0);
  EXPECT_EQ(stats_.iterations.Get(), 1);
}

TEST_F(StatsTest, WaitingIsNotBusyAndTimeOutsideRunIsNeither) {
  sim_.Block(Seconds(100));
  timer_.Start(Seconds(9), Busy(Seconds(1)));
  loop_.Run();
  EXPECT_EQ(absl::Nanoseconds(stats_.waiting_ns.Get()), Seconds(9));
  EXPECT_EQ(absl::Nanoseconds(stats_.BusyNs()), Seconds(1));
}

TEST_F(StatsTest, SaysHowLongTheRunningCallbackHasHeldTheLoop) {
  absl::Duration blocked;
  int64_t phase = -1;
  loop_.SetImmediate(Busy(Seconds(5)));
  loop_.SetImmediate([&] {
    sim_.Block(Seconds(1));
    loop_.QueueMicrotask([&] {
      sim_.Block(Seconds(2));
      blocked = absl::Nanoseconds(stats_.BlockedNs(loop_.NowNs()));
      phase = stats_.phase.Get();
    });
  });
  loop_.Run();
  EXPECT_EQ(blocked, Seconds(3));
  EXPECT_EQ(phase, static_cast<int64_t>(Phase::kCheck));
  EXPECT_EQ(stats_.BlockedNs(loop_.NowNs()), 0);
}

TEST_F(StatsTest, AnIdleLoopShowsNoLag) {
  const LagProbe probe(loop_, lag_);
  EXPECT_FALSE(loop_.alive());
  timer_.Start(Seconds(60), [] {});
  loop_.Run();
  EXPECT_EQ(Count(lag_), 6000);
  EXPECT_EQ(lag_.sum_seconds.load(), 0);
}

TEST_F(StatsTest, OneLongStallInAQuietMinuteShowsInTheUpperQuantiles) {
  const LagProbe probe(loop_, lag_);
  Timer stall(loop_);
  stall.Start(Seconds(30), Busy(Seconds(2)));
  timer_.Start(Seconds(60), [] {});
  loop_.Run();
  EXPECT_EQ(Count(lag_), 6000);
  EXPECT_EQ(Quantile(lag_, 0.5), absl::Microseconds(100));
  EXPECT_EQ(Quantile(lag_, 0.99), Milliseconds(2500));
}

TEST(HistogramTest, BoundsAreInclusive) {
  Histogram histogram;
  for (const int64_t ns : {int64_t{0}, int64_t{100'000}, int64_t{100'001}, kNeverNs}) {
    histogram.Record(ns);
  }
  EXPECT_EQ(histogram.buckets[0].Get(), 2);
  EXPECT_EQ(histogram.buckets[1].Get(), 1);
  EXPECT_EQ(histogram.buckets.back().Get(), 1);
}

}  // namespace
}  // namespace gyre
