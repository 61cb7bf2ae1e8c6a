#include "services/store/journal/job_set.h"

#include <algorithm>

namespace gyre {

bool JobSet::Add(const JobRun& jobs) {
  std::vector<Place>& places = places_[PartitionOf(jobs.first())];
  if (!places.empty() && jobs.first() <= IdInRun(places.back().first, places.back().count - 1)) {
    return false;
  }
  places.push_back({jobs.first(), jobs.count(), static_cast<uint32_t>(latest_.size())});
  latest_.resize(latest_.size() + jobs.count(), kUnchanged);
  runs_.push_back(jobs);
  return true;
}

void JobSet::Change(ProgressRun change, std::vector<ProgressRun>& elsewhere) {
  const std::vector<Place>& places = places_[PartitionOf(change.first)];
  auto place = std::ranges::partition_point(places, [&change](const Place& each) {
    return IdInRun(each.first, each.count - 1) < change.first;
  });
  while (change.count > 0) {
    if (place == places.end() || place->first > change.last()) return elsewhere.push_back(change);
    if (place->first > change.first) {
      elsewhere.push_back(change.TakeFront(TickOf(place->first - change.first)));
    }
    const uint32_t offset = TickOf(change.first - place->first);
    const uint32_t count = std::min(change.count, place->count - offset);
    std::fill_n(latest_.begin() + place->start + offset, count, changes_.size());
    changes_.push_back(change.TakeFront(count));
    ++place;
  }
}

void JobSet::Drain(absl::FunctionRef<void(const JobRun&)> visit) {
  auto next = latest_.begin();
  for (JobRun& run : runs_) {
    for (const auto end = next + run.count(); next != end;) {
      const uint32_t latest = *next;
      const auto other =
          std::find_if(next, end, [latest](uint32_t each) { return each != latest; });
      JobRun part = run.TakeFront(other - next);
      next = other;
      if (latest != kUnchanged) {
        // Later changes may have covered its first jobs.
        ProgressRun& change = changes_[latest];
        if (change.first != part.first()) change.TakeFront(TickOf(part.first() - change.first));
        part.progress = change.TakeFront(part.count());
      }
      visit(part);
    }
  }
}

}  // namespace gyre
