#include "services/supervisor/scaling/autoscaler.h"

#include <algorithm>
#include <random>
#include <set>

#include "gtest/gtest.h"

namespace gyre {
namespace {

TEST(Autoscaler, NeverTurnsBackUnderANoisySteadyLoad) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> noise(0.9, 1.1);
  for (int tenths = 0; tenths < 100; ++tenths) {
    for (uint32_t kernels : {1, 16}) {
      const double demand = tenths / 10.0;
      Autoscaler autoscaler(1, 16);
      std::set<bool> directions;
      for (int second = 0; second < 1000; ++second) {
        const uint32_t next =
            autoscaler.Observe(kernels, std::min<double>(demand * noise(random), kernels));
        if (next != kernels) directions.insert(next > kernels);
        kernels = next;
      }
      ASSERT_LE(directions.size(), 1) << demand;
      ASSERT_LE(demand / kernels, 0.8) << demand;
      ASSERT_GE(demand, 0.4 * (kernels - 1)) << demand;
    }
  }
}

TEST(Autoscaler, IgnoresShortBurstsAndKeepsToItsRange) {
  Autoscaler autoscaler(2, 3);
  for (int second = 0; second < 100; ++second) {
    ASSERT_EQ(autoscaler.Observe(2, second % 3 == 0 ? 0 : 2), 2);
  }
  for (int second = 0; second < 100; ++second) ASSERT_EQ(autoscaler.Observe(3, 3), 3);
  for (int second = 0; second < 100; ++second) ASSERT_EQ(autoscaler.Observe(2, 0), 2);
}

}  // namespace
}  // namespace gyre
