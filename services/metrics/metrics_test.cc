#include <unistd.h>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/clock.h"
#include "services/metrics/exposition.h"
#include "services/metrics/node_metrics.h"
#include "services/metrics/shared_stats.h"

namespace gyre {
namespace {

using ::testing::HasSubstr;

MappedStats KernelWithJobs(int submitted, int queued) {
  MappedStats stats = MapKernelStats(CreateKernelStatsFile()->get()).value();
  stats->kinds[0].name.Set("echo");
  stats->kinds[0].submitted.Set(submitted);
  stats->kinds[0].queued.Set(queued);
  stats->kind_count = 1;
  return stats;
}

TEST(SharedStats, TwoMappingsShareAFileThatCannotShrink) {
  const Fd file = CreateKernelStatsFile().value();
  MapKernelStats(file.get()).value()->partitions.Set(7);
  EXPECT_EQ(MapKernelStats(file.get()).value()->partitions.Get(), 7);
  EXPECT_NE(ftruncate(file.get(), 0), 0);
}

TEST(NodeMetrics, ADeadKernelKeepsItsCountersAndLosesItsGauges) {
  NodeMetrics metrics;
  MappedStats dead = KernelWithJobs(5, 3);
  const MappedStats replacement = KernelWithJobs(2, 1);
  dead->lag.Record(1);
  dead->loop.callback_started_ns.Set(1);
  metrics.Attach(0, *dead);
  EXPECT_GT(metrics.Read().slots[0].blocked_ns, 0);

  metrics.Detach(*dead);
  dead.reset();
  metrics.Attach(0, *replacement);
  NodeFigures node = metrics.Read();
  EXPECT_EQ(node.kinds["echo"].submitted, 7);
  EXPECT_EQ(node.kinds["echo"].queued, 1);
  EXPECT_EQ(node.slots[0].lag.buckets[0], 1);
  EXPECT_EQ(node.slots[0].blocked_ns, 0);
}

TEST(NodeMetrics, ALimitIsShownOnceAndOnlyWhileAKernelListsIt) {
  NodeMetrics metrics;
  const MappedStats old_coordinator = KernelWithJobs(0, 0);
  const MappedStats new_coordinator = KernelWithJobs(0, 0);
  for (KernelStats* kernel : {old_coordinator.get(), new_coordinator.get()}) {
    kernel->limits[0].name.Set("api");
    kernel->limits[0].in_use.Set(4);
    kernel->limit_count = 1;
    metrics.Attach(0, *kernel);
  }
  EXPECT_THAT(RenderMetrics(metrics.Read()), HasSubstr("gyre_limit_in_use{limit=\"api\"} 4\n"));
  EXPECT_EQ(metrics.Read().limits["api"].holding_ns, 0);
  old_coordinator->limits[0].holding_since_ns.Set(MonotonicNs() - 5'000'000'000);
  EXPECT_GE(metrics.Read().limits["api"].holding_ns, 5'000'000'000);

  metrics.Detach(*old_coordinator);
  EXPECT_EQ(metrics.Read().limits.at("api").holding_ns, 0);
  new_coordinator->limits[0].generation = 1;
  EXPECT_TRUE(metrics.Read().limits.empty());
  new_coordinator->limits[0].generation = 2;
  new_coordinator->limit_count = 0;
  EXPECT_TRUE(metrics.Read().limits.empty());
}

TEST(NodeMetrics, AKindKeepsItsCountersWhenAnotherTakesItsEntry) {
  NodeMetrics metrics;
  const MappedStats kernel = KernelWithJobs(5, 3);
  metrics.Attach(0, *kernel);
  EXPECT_EQ(metrics.Read().kinds["echo"].submitted, 5);

  kernel->kinds[0].Reset("other");
  kernel->kinds[0].submitted.Add(1);
  NodeFigures node = metrics.Read();
  EXPECT_EQ(node.kinds["echo"].submitted, 5);
  EXPECT_EQ(node.kinds["echo"].queued, 0);
  EXPECT_EQ(node.kinds["other"].submitted, 1);

  kernel->kinds[0].Reset("echo");
  kernel->kinds[0].submitted.Add(2);
  EXPECT_EQ(metrics.Read().kinds["echo"].submitted, 7);
}

TEST(NodeMetrics, PastItsLimitItDropsWholeKindsThatNoKernelLists) {
  NodeMetrics metrics;
  const MappedStats steady = KernelWithJobs(2, 0);
  const MappedStats changing = KernelWithJobs(5, 0);
  metrics.Attach(0, *steady);
  metrics.Attach(1, *changing);
  for (int round = 0; round < 6; ++round) {
    EXPECT_EQ(metrics.Read().kinds["echo"].submitted, 7);
    for (int i = 0; i < 1000; ++i) changing->kinds[i].Reset(std::to_string(1000 * round + i));
    changing->kind_count = 1000;
  }
  const NodeFigures node = metrics.Read();
  EXPECT_EQ(node.kinds.at("echo").submitted, 7);
  EXPECT_EQ(node.kinds.size(), 5000);
  EXPECT_FALSE(node.kinds.contains("0"));
  EXPECT_TRUE(node.kinds.contains("4999"));
}

TEST(NodeMetrics, ASumDoesNotDependOnWhichKernelDiedFirst) {
  NodeMetrics metrics;
  std::vector<MappedStats> kernels;
  for (const double seconds : {0.1, 0.2, 0.3}) {
    kernels.push_back(KernelWithJobs(0, 0));
    kernels.back()->kinds[0].wait.sum_seconds = seconds;
    metrics.Attach(0, *kernels.back());
  }
  const std::string before = RenderMetrics(metrics.Read());
  metrics.Detach(*kernels[2]);
  metrics.Detach(*kernels[1]);
  EXPECT_EQ(RenderMetrics(metrics.Read()), before);
}

TEST(NodeMetrics, TheOldestAgeIsAMaximum) {
  NodeMetrics metrics;
  const MappedStats older = KernelWithJobs(1, 1);
  const MappedStats newer = KernelWithJobs(1, 1);
  const int64_t since_ns = MonotonicNs() - 1'000'000'000;
  older->kinds[0].oldest_queued_ns.Set(since_ns);
  newer->kinds[0].oldest_queued_ns.Set(since_ns + 500'000'000);
  metrics.Attach(0, *older);
  metrics.Attach(1, *newer);
  const int64_t age_ns = metrics.Read().kinds["echo"].oldest_queued_age_ns;
  EXPECT_GE(age_ns, 1'000'000'000);
  EXPECT_LE(age_ns, MonotonicNs() - since_ns);
}

TEST(NodeMetrics, AJobMayBeOlderThanTheBoot) {
  NodeMetrics metrics;
  const MappedStats stats = KernelWithJobs(1, 1);
  stats->kinds[0].oldest_queued_ns.Set(-1);
  metrics.Attach(0, *stats);
  const int64_t uptime_ns = MonotonicNs();
  EXPECT_GT(metrics.Read().kinds["echo"].oldest_queued_age_ns, uptime_ns);
}

TEST(NodeMetrics, SurvivesMemoryThatACrashHasScribbledOn) {
  NodeMetrics metrics;
  const MappedStats stats = KernelWithJobs(0, 0);
  std::fill_n(reinterpret_cast<char*>(stats.get()), sizeof(KernelStats), '\xff');
  metrics.Attach(0, *stats);
  metrics.Detach(*stats);
  EXPECT_THAT(RenderMetrics(metrics.Read()),
              HasSubstr("gyre_loop_iterations_total{kernel=\"0\"} 0\n"));
}

TEST(Exposition, BucketsAreCumulativeWithPlainBounds) {
  NodeMetrics metrics;
  const MappedStats stats = KernelWithJobs(0, 0);
  stats->lag.Record(50'000);
  stats->lag.Record(90'000'000);
  stats->lag.Record(100'000'000'000);
  metrics.Attach(3, *stats);
  metrics.CountStall(3, "spin");
  const std::string page = RenderMetrics(metrics.Read());
  for (const char* line : {R"(gyre_loop_lag_seconds_bucket{kernel="3",le="0.0001"} 1)",
                           R"(gyre_loop_lag_seconds_bucket{kernel="3",le="0.05"} 1)",
                           R"(gyre_loop_lag_seconds_bucket{kernel="3",le="0.1"} 2)",
                           R"(gyre_loop_lag_seconds_bucket{kernel="3",le="+Inf"} 3)",
                           R"(gyre_loop_stalls_total{kernel="3",kind="spin"} 1)",
                           R"(gyre_jobs{kind="echo",status="running"} 0)"}) {
    EXPECT_THAT(page, HasSubstr(std::string(line) + "\n"));
  }
}

}  // namespace
}  // namespace gyre
