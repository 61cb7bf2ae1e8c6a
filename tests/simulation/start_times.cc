#include "tests/simulation/start_times.h"

namespace gyre::simulation {

std::deque<int64_t>& StartTimes::Update(const Kernel& kernel, const KindStats& kind) {
  int64_t starts = 0;
  for (const Stat& bucket : kind.wait.buckets) starts += bucket.Get();
  Counted& counted = counted_[{kernel.id(), &kind}];
  for (; counted.starts < starts; ++counted.starts) counted.untaken_ns.push_back(world_.now_ns());
  return counted.untaken_ns;
}

void StartTimes::Sample(const Kernel& kernel) {
  for (const KindStats& kind : kernel.listed_kinds()) Update(kernel, kind);
}

int64_t StartTimes::TakeOldest(const Kernel& kernel, const std::string& kind) {
  std::deque<int64_t>& times_ns = Update(kernel, kernel.StatsFor(kind));
  if (times_ns.empty()) Violation("a start of " + kind + " was committed and not counted");
  const int64_t oldest_ns = times_ns.front();
  times_ns.pop_front();
  return oldest_ns;
}

void StartTimes::DropNewest(const Kernel& kernel, const std::string& kind) {
  std::deque<int64_t>& times_ns = Update(kernel, kernel.StatsFor(kind));
  if (!times_ns.empty() && times_ns.back() == world_.now_ns()) times_ns.pop_back();
}

}  // namespace gyre::simulation
