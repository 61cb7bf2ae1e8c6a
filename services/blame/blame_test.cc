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
    Judge(SharedBy(16), kFirstIsolation, job);
    widths.push_back(job.blame().width());
  }
  EXPECT_EQ(widths, std::vector<uint32_t>({0, 8, 4, 2, 1, 1}));
  for (int death = 0; death < 100; ++death) Judge(SharedBy(2), kFirstIsolation, job);
  EXPECT_EQ(job.blame().strikes(), 0U);
}

TEST(BlameTest, OnlyDeathsThatProveNothingGrowRare) {
  internal::Progress job;
  job.mutable_blame()->set_isolated(true);
  for (int seconds = 2; seconds < 3600; seconds *= 2) {
    EXPECT_EQ(Judge(SharedBy(2), kFirstIsolation, job), absl::Seconds(seconds));
  }
  EXPECT_EQ(Judge(Alone(), kFirstIsolation, job), absl::Seconds(1));
  EXPECT_EQ(Judge(SharedBy(2), kFirstIsolation, job), absl::Hours(1));
}

TEST(BlameTest, TheFirstDeathIsNoStrikeUnlessTheJobWasSeenToCauseIt) {
  internal::Progress lone;
  internal::Progress caught;
  for (uint32_t death = 0; death < kMaxStrikes; ++death) {
    Judge(Alone(), kFirstIsolation, lone);
    Judge({.guilty = true}, kFirstIsolation, caught);
  }
  EXPECT_TRUE(IsConvicted(caught));
  EXPECT_FALSE(IsConvicted(lone));
  Judge(Alone(), kFirstIsolation, lone);
  EXPECT_TRUE(IsConvicted(lone));
}

TEST(BlameTest, ABystanderIsNotCounted) {
  internal::Progress job;
  Judge({.bystander = true, .alone = true, .running = 1}, kFirstIsolation, job);
  EXPECT_FALSE(job.has_blame());
}

TEST(BlameTest, TheStrikesOfFormat1CountForNothing) {
  internal::Progress job;
  job.mutable_suspicion()->set_strikes(kMaxStrikes);
  EXPECT_FALSE(IsConvicted(job));
  // It is in the suspects' queue, and any number of its like run together.
  EXPECT_GT(ShareOf(job), 0U);
  EXPECT_LT(ShareOf(job) * 10'000, Occupancy::kAllShares);
  Judge(Alone(), kFirstIsolation, job);
  EXPECT_FALSE(job.has_suspicion());
  EXPECT_EQ(job.blame().strikes(), 0U);
}

}  // namespace
}  // namespace gyre
