// When each kernel decided on each of its starts, by the world's clock.
//
// A lease's number would say so if clocks did not step, and its commit may be late. But a kernel
// counts every start at once in its kind's histogram of waits, and commits them in the same order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "tests/simulation/kernel.h"

namespace gyre::simulation {

class StartTimes {
 public:
  explicit StartTimes(const World& world) : world_(world) {}

  // After each of the kernel's turns.
  void Sample(const Kernel& kernel);

  // Of the start that is next in the kernel's commits.
  int64_t TakeOldest(const Kernel& kernel, const std::string& kind);
  // For a handler that begins at once, and so leaves no start in them.
  void DropNewest(const Kernel& kernel, const std::string& kind);

 private:
  struct Counted {
    int64_t starts = 0;
    std::deque<int64_t> untaken_ns;
  };

  std::deque<int64_t>& Update(const Kernel& kernel, const KindStats& kind);

  const World& world_;
  std::map<std::pair<uint64_t, const KindStats*>, Counted> counted_;
};

}  // namespace gyre::simulation
