#include "services/blame/blame.h"

#include <gtest/gtest.h>

#include <vector>

#include "services/blame/occupancy.h"

namespace gyre {
namespace {

Evidence SharedBy(uint32_t jobs) { return {.running = jobs, .suspects = jobs}; }
Evidence Alone() { return {.alone = true, .running = 1, .suspects = 1}; }

TEST(BlameTest, SharedDeathsHalveTheWidthAndNeverConvict) {
  internal::Progress job;
  std::vector<uint32_t> widths;
  while (!job.blame().isolated()) {
    Judge(SharedBy(16), job);
    widths.push_back(job.blame().width());
  }
  EXPECT_EQ(widths, std::vector<uint32_t>({0, 8, 4, 2, 1, 1}));
  for (int death = 0; death < 100; ++death) EXPECT_TRUE(Judge(SharedBy(2), job));
  EXPECT_EQ(job.blame().strikes(), 0U);
  EXPECT_EQ(PauseFor(job.blame(), absl::Seconds(5)), absl::Hours(1));
}

TEST(BlameTest, TheFirstDeathIsNoStrikeUnlessTheJobWasSeenToCauseIt) {
  internal::Progress lone;
  internal::Progress caught;
  for (uint32_t death = 0; death < kMaxStrikes; ++death) {
    Judge(Alone(), lone);
    Judge({.guilty = true}, caught);
  }
  EXPECT_TRUE(IsConvicted(caught));
  EXPECT_FALSE(IsConvicted(lone));
  Judge(Alone(), lone);
  EXPECT_TRUE(IsConvicted(lone));
}

TEST(BlameTest, ABystanderIsNotCounted) {
  internal::Progress job;
  Judge({.bystander = true, .alone = true, .running = 1}, job);
  EXPECT_FALSE(job.has_blame());
}

TEST(BlameTest, TheStrikesOfFormat1CountForNothing) {
  internal::Progress job;
  job.mutable_suspicion()->set_strikes(kMaxStrikes);
  EXPECT_FALSE(IsConvicted(job));
  // It is in the suspects' queue, and any number of its like run together.
  EXPECT_GT(ShareOf(job), 0U);
  EXPECT_LT(ShareOf(job) * 10'000, Occupancy::kAllShares);
  Judge(Alone(), job);
  EXPECT_FALSE(job.has_suspicion());
  EXPECT_EQ(job.blame().strikes(), 0U);
}

}  // namespace
}  // namespace gyre
