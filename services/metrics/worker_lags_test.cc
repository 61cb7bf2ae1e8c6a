#include "services/metrics/worker_lags.h"

#include "gtest/gtest.h"

namespace gyre {
namespace {

TEST(WorkerLags, TheWorstOfANamesStreamsCountsUntilItIsOutdated) {
  WorkerLags lags;
  lags.Set({1, 1}, "w", 900, 1'000'000'000);
  lags.Set({2, 1}, "w", 5, 2'000'000'000);
  EXPECT_EQ(lags.Read().at("w"), 900);
  lags.Set({2, 1}, "w", 5, 4'000'000'000);
  EXPECT_EQ(lags.Read().at("w"), 5);
  lags.EndAll(2);
  EXPECT_EQ(lags.Read().at("w"), 900);
  lags.EndStream({1, 1}, "w");
  EXPECT_TRUE(lags.Read().empty());
}

TEST(WorkerLags, ThoseWhoCameFirstKeepTheirPlaces) {
  WorkerLags lags;
  for (uint64_t i = 0; i < 2 * WorkerLags::kMaxWorkers; ++i) {
    lags.Set({1, i}, std::to_string(i), 1, 0);
  }
  lags.Set({1, 0}, "0", 2, 0);
  EXPECT_EQ(lags.Read().size(), WorkerLags::kMaxWorkers);
  EXPECT_EQ(lags.Read().at("0"), 2);
  lags.EndStream({1, 0}, "0");
  lags.Set({1, 1500}, "1500", 3, 0);
  EXPECT_EQ(lags.Read().at("1500"), 3);
}

}  // namespace
}  // namespace gyre
