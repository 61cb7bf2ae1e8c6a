#include "services/supervisor/process/vitals.h"

#include "gtest/gtest.h"

namespace gyre {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

TEST(Vitals, APauseOfTheWholeServerIsNotAStuckLoop) {
  LoopStats loop;
  loop.callback_started_ns.Set(1);
  Vitals vitals(loop);
  vitals.Sample(kSecondNs);
  vitals.Sample(1000 * kSecondNs);
  EXPECT_LT(vitals.stuck_ns(), kSecondNs);
  for (int i = 1; i <= 10; ++i) vitals.Sample(1000 * kSecondNs + i * Vitals::kSampleEveryNs);
  EXPECT_GE(vitals.stuck_ns(), kSecondNs);
  EXPECT_EQ(vitals.utilization(), 1);

  loop.callback_started_ns.Set(0);
  loop.phase_ns[0].Add(kSecondNs / 4);
  vitals.Sample(1002 * kSecondNs);
  EXPECT_EQ(vitals.stuck_ns(), 0);
  EXPECT_EQ(vitals.utilization(), 0.25);
}

}  // namespace
}  // namespace gyre
