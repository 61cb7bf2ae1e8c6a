// The time and the chance that a simulation's processes share. It all runs on one thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/runnable.h"

namespace gyre::simulation {

inline constexpr int64_t kMs = 1'000'000;
inline constexpr int64_t kNever = INT64_MAX;

// Adds to the run's digest, and is printed with --trace.
void Trace(const std::string& line);
// A time or a duration, for people to read.
inline std::string InMs(int64_t time_ns) { return absl::StrCat(time_ns / 1e6, " ms"); }
// Ends the run.
[[noreturn]] void Violation(const std::string& what);

class World {
 public:
  explicit World(uint64_t seed) : random_(seed) {}

  int64_t now_ns() const { return now_ns_; }

  // No new fault begins once the world is calm.
  bool calm = false;
  // Nor during a lull, after which they come back.
  bool lull = false;

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() >> 1) % limit; }
  bool OneIn(int64_t odds) { return Below(odds) == 0; }
  bool Fault(int64_t odds) { return !calm && !lull && OneIn(odds); }
  template <typename Range>
  const auto& OneOf(const Range& range) {
    return range[Below(std::ssize(range))];
  }

  void After(int64_t delay_ns, Callback event) {
    events_.emplace(now_ns_ + delay_ns, std::move(event));
  }

  void Advance(int64_t step_ns) {
    now_ns_ += step_ns;
    while (!events_.empty() && events_.begin()->first <= now_ns_) {
      events_.extract(events_.begin()).mapped()();
    }
  }

 private:
  std::mt19937_64 random_;
  int64_t now_ns_ = 1000 * kMs;
  std::multimap<int64_t, Callback> events_;
};

// Delivers in order, like a connection or a thread's queue: mostly soon, and now and then late.
class Pipe {
 public:
  // Nothing that is sent from now on arrives before then.
  void HoldUntil(int64_t until_ns) { last_ns_ = std::max(last_ns_, until_ns); }

  void Send(World& world, Callback delivery) {
    const int64_t latency_ns = world.Below(world.Fault(60) ? 80 * kMs : kMs);
    last_ns_ = std::max(last_ns_, world.now_ns() + latency_ns);
    world.After(last_ns_ - world.now_ns(), std::move(delivery));
  }

 private:
  int64_t last_ns_ = 0;
};

}  // namespace gyre::simulation
