#include "services/engine/flow/rate.h"

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "services/engine/flow/coordinator_clock.h"

namespace gyre {
namespace {

v1::Limit Rate(uint64_t starts, absl::Duration period, uint32_t burst) {
  v1::Limit limit;
  limit.mutable_rate()->set_starts(starts);
  SetDuration(*limit.mutable_rate()->mutable_period(), period);
  limit.set_burst(burst);
  return limit;
}

// Permits are taken ahead of time, and then used late or given back.
std::vector<absl::Duration> Starts(const RateTerms& terms, std::mt19937_64& random) {
  RateMeter meter(-absl::InfiniteDuration());
  std::deque<absl::Duration> held;
  std::vector<absl::Duration> starts;
  const auto fraction = [&random] { return std::uniform_real_distribution(0.0, 1.0)(random); };
  for (absl::Duration now; starts.size() < 600;) {
    now += terms.interval * fraction() * (random() % 50 == 0 ? 40 : 0.5);
    for (uint64_t wanted = random() % 4; wanted > 0; --wanted) {
      const absl::Duration due = std::max(now, meter.Next(terms));
      if (due > now + absl::Milliseconds(50)) break;
      meter.Take(terms, due);
      held.push_back(due);
    }
    const size_t unused = random() % 3 == 0 ? random() % (held.size() + 1) : 0;
    if (unused > 0) meter.Refund(terms, static_cast<int64_t>(unused), std::ranges::min(held), now);
    std::ranges::sort(held);
    held.erase(held.begin(), held.begin() + static_cast<ptrdiff_t>(unused));
    for (; !held.empty() && random() % 4 != 0; held.pop_front()) {
      starts.push_back(held.front() + (random() % 2 == 0 ? terms.life : absl::ZeroDuration()));
    }
  }
  std::ranges::sort(starts);
  return starts;
}

TEST(RateTest, NoSpanOfASecondOrMoreHasTooManyStartsHoweverPermitsAreUsed) {
  std::mt19937_64 random(1);
  for (const double per_second : {0.01, 1.0, 7.0, 50.0, 300.0}) {
    for (const uint32_t burst : {1, 2, 20}) {
      const auto starts = Starts(RateTerms(Rate(3, absl::Seconds(3 / per_second), burst)), random);
      for (size_t first = 0; first < starts.size(); ++first) {
        for (size_t last = first; last < starts.size(); ++last) {
          const double span = absl::ToDoubleSeconds(starts[last] - starts[first]);
          const double allowed =
              per_second * (per_second <= 1 ? span : std::max(span, 1.0)) + burst;
          ASSERT_LE(last - first + 1, allowed + 1e-6) << per_second << " " << burst;
        }
      }
    }
  }
}

TEST(RateTest, APermitThatIsGivenBackAtOnceCostsOnlyThatMoment) {
  const RateTerms terms(Rate(1, absl::Hours(1), 1));
  RateMeter meter(-absl::InfiniteDuration());
  meter.Take(terms, absl::Seconds(5));
  meter.Refund(terms, 1, absl::Seconds(5), absl::Seconds(6));
  EXPECT_EQ(meter.Next(terms), absl::Seconds(6));
}

TEST(RateTest, PermitsThatWereHeldSideBySideCostThatTimeOnce) {
  const RateTerms terms(Rate(1, absl::Hours(1), 3));
  RateMeter meter(-absl::InfiniteDuration());
  for (int count = 0; count < 3; ++count) meter.Take(terms, absl::Seconds(5));
  for (int count = 0; count < 3; ++count)
    meter.Refund(terms, 1, absl::Seconds(5), absl::Seconds(6));
  EXPECT_EQ(meter.full_at(), absl::Seconds(6));
}

constexpr int64_t kMs = 1'000'000;
// The kernel's clock is this far ahead of the coordinator's.
constexpr int64_t kOffset = 777'000 * kMs;

// Returns when it is over, by the coordinator's clock.
int64_t RoundTrip(CoordinatorClock& clock, int64_t now_ns, int64_t there_ns, int64_t back_ns) {
  internal::Dispatch dispatch;
  dispatch.set_exchange_sent_ns(now_ns + kOffset);
  dispatch.set_heard_ns(now_ns + there_ns);
  dispatch.set_sent_ns(now_ns + there_ns);
  clock.Observe(dispatch, now_ns + there_ns + back_ns + kOffset);
  return now_ns + there_ns + back_ns;
}

TEST(CoordinatorClockTest, APermitIsNeitherEarlyNorLateHoweverMessagesAreDelayed) {
  std::mt19937_64 random(2);
  CoordinatorClock clock;
  const auto delay_ns = [&] { return static_cast<int64_t>(random() % 3 == 0 ? 5000 : 1) * kMs; };
  int64_t now_ns = 0;
  for (int count = 0; count < 200; ++count) {
    now_ns = RoundTrip(clock, now_ns, delay_ns(), delay_ns());
    EXPECT_GE(clock.From(now_ns), now_ns + kOffset);
    EXPECT_LE(clock.Until(now_ns), now_ns + kOffset + absl::ToInt64Nanoseconds(kPermitLife));
  }
  EXPECT_GT(clock.Until(now_ns) - clock.From(now_ns), 10 * kMs);
}

TEST(CoordinatorClockTest, ADistantCoordinatorsPermitsCanBeUsed) {
  CoordinatorClock clock;
  int64_t now_ns = 0;
  for (int count = 0; count < 20; ++count) now_ns = RoundTrip(clock, now_ns, 30 * kMs, 30 * kMs);
  EXPECT_GT(clock.Until(now_ns) - clock.From(now_ns), 5 * kMs);
}

}  // namespace
}  // namespace gyre
