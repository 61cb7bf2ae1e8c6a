#include "tests/simulation/wall_clocks.h"

#include <algorithm>

namespace gyre::simulation {

void WallClocks::Sample() {
  for (Partition partition = 0; partition < kPartitionsInUse; ++partition) {
    const Kernel* const owner = cluster_.Find(cluster_.OwnerOf(partition));
    if (owner == nullptr) continue;
    const int64_t offset_ns = absl::ToInt64Nanoseconds(owner->clock_offset);
    std::vector<Reading>& readings = readings_[partition];
    if (!readings.empty() && readings.back().offset_ns == offset_ns) continue;
    readings.push_back({cluster_.world().now_ns(), offset_ns});
  }
}

int64_t WallClocks::Rise(Partition partition, int64_t from_ns, int64_t to_ns, int sign) const {
  const std::vector<Reading>& readings = readings_[partition];
  auto reading = std::ranges::lower_bound(readings, from_ns, {}, &Reading::since_ns);
  if (reading != readings.begin()) --reading;
  int64_t rise_ns = 0;
  int64_t least_ns = INT64_MAX;
  for (; reading != readings.end() && reading->since_ns <= to_ns; ++reading) {
    least_ns = std::min(least_ns, sign * reading->offset_ns);
    rise_ns = std::max(rise_ns, sign * reading->offset_ns - least_ns);
  }
  return rise_ns;
}

}  // namespace gyre::simulation
