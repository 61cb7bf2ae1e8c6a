// How long a slot waits before it replaces a kernel that died.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"

namespace gyre {

class RestartBackoff {
 public:
  // `served` is how long the kernel had been up: zero if it never got there. Two early deaths in a
  // row cost nothing; from the third on, the wait doubles.
  absl::Duration AfterDeath(absl::Duration served) {
    streak_ = served >= kHealthyAfter ? 1 : std::min(streak_ + 1, kMaxStreak);
    if (streak_ <= kFreeDeaths) return absl::ZeroDuration();
    return std::min(kFirstWait * (int64_t{1} << (streak_ - kFreeDeaths - 1)), kLongestWait);
  }

 private:
  static constexpr int kFreeDeaths = 2;
  static constexpr int kMaxStreak = 32;
  static constexpr absl::Duration kHealthyAfter = absl::Seconds(10);
  static constexpr absl::Duration kFirstWait = absl::Milliseconds(100);
  static constexpr absl::Duration kLongestWait = absl::Seconds(10);

  int streak_ = 0;
};

}  // namespace gyre
