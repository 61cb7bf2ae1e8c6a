#include "services/supervisor/slots/backoff.h"

#include "gtest/gtest.h"

namespace gyre {
namespace {

TEST(Backoff, GrowsToALimitAndForgetsAfterAHealthySpell) {
  RestartBackoff backoff;
  for (const int milliseconds : {0, 0, 100, 200, 400}) {
    EXPECT_EQ(backoff.AfterDeath(absl::Seconds(1)), absl::Milliseconds(milliseconds));
  }
  for (int i = 0; i < 100; ++i) backoff.AfterDeath(absl::ZeroDuration());
  EXPECT_EQ(backoff.AfterDeath(absl::ZeroDuration()), absl::Seconds(10));
  EXPECT_EQ(backoff.AfterDeath(absl::Minutes(1)), absl::ZeroDuration());
}

}  // namespace
}  // namespace gyre
