#include "services/supervisor/cluster/planner.h"

#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace gyre {
namespace {

TEST(Planner, IsEvenAndMovesNoMoreThanItMust) {
  std::mt19937 random(1);
  Placement before;
  for (int round = 0; round < 300; ++round) {
    std::set<uint64_t> slots;
    const uint32_t range = round % 10 == 0 ? 256 : 8;
    for (uint32_t i = random() % range + 1; i > 0; --i) slots.insert(random() % range);
    const Placement after = Rebalance(before, slots);

    const size_t share = kPartitionCount / slots.size();
    size_t placed = 0;
    size_t could_stay = 0;
    size_t over_share = 0;
    for (const uint32_t slot : slots) {
      const size_t had = std::ranges::count(before, slot);
      const size_t has = std::ranges::count(after, slot);
      ASSERT_THAT(has, ::testing::AnyOf(share, share + 1));
      placed += has;
      could_stay += std::min(had, share);
      over_share += had > share ? 1 : 0;
    }
    could_stay += std::min(over_share, kPartitionCount % slots.size());
    size_t stayed = 0;
    for (size_t i = 0; i < kPartitionCount; ++i) stayed += before[i] == after[i] ? 1 : 0;
    ASSERT_EQ(placed, kPartitionCount);
    ASSERT_EQ(stayed, could_stay);
    before = after;
  }
  EXPECT_EQ(Rebalance(before, {}), Placement());
}

}  // namespace
}  // namespace gyre
