#include "services/engine/state/ranges.h"

#include <iterator>
#include <memory>
#include <utility>

#include "services/common/rare_path.h"
#include "services/engine/state/working_set.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

// `progress` starts as a copy of the range's.
void SetProgressAt(const LiveJob& range, size_t place, internal::Progress& progress) {
  if (!IsFinished(progress.status())) progress.set_sort_key(range.progress().sort_key() + place);
  if (!range.range->results.empty()) progress.set_result(range.range->results[place]);
}

}  // namespace

LiveJob& Ranges::Place(OwnedPartition& owned, Kind& kind, JobId first, int64_t created_us,
                       std::vector<Spec> specs) {
  LiveJob& range = *(owned.ranges[IdInRun(first, specs.size() - 1)] = std::make_unique<LiveJob>());
  range.origin = {first, created_us, {}, specs.front()};
  range.partition = &owned;
  range.kind = &kind;
  ++kind.references;
  range.tally = &owned.tallies[&kind];
  range.range = std::make_unique<Range>(Range{std::move(specs)});
  return range;
}

LiveJob& Ranges::TakeFront(LiveJob& range, size_t count) {
  if (count >= range.count()) return range;
  std::vector<Spec>& specs = range.range->specs;
  const auto cut = specs.begin() + static_cast<ptrdiff_t>(count);
  LiveJob& front = Place(*range.partition, *range.kind, range.id(), range.created_us(),
                         {std::make_move_iterator(specs.begin()), std::make_move_iterator(cut)});
  front.progress() = range.progress();
  front.status = range.status;
  front.group = range.group;
  specs.erase(specs.begin(), cut);

  if (range.queue != nullptr) {
    range.queue->jobs.erase(SortKeyOf(range));
    range.queue->left += count;
  }
  range.origin.id = IdInRun(range.id(), count);
  range.origin.spec = specs.front();
  range.progress().set_sort_key(range.progress().sort_key() + count);
  if (range.queue != nullptr) range.queue->jobs.emplace(SortKeyOf(range), &range);
  return front;
}

void Ranges::BreakUp(LiveJob& range) {
  OwnedPartition& owned = *range.partition;
  Cache& cache = jobs_.cache();
  const bool cached = range.cached_since_ns != 0;
  const bool changed = !cached && range.linked();
  cache.Remove(range);
  if (range.queue != nullptr) range.queue->jobs.erase(SortKeyOf(range));
  for (size_t place = 0; place < range.count(); ++place) {
    LiveJob& job = jobs_.Place(
        owned, *range.kind, nullptr,
        {IdInRun(range.id(), place), range.created_us(), {}, std::move(range.range->specs[place])});
    job.progress() = range.progress();
    SetProgressAt(range, place, job.progress());
    job.status = range.status;
    job.group = range.group;
    jobs_.EnterQueue(job);
    if (cached) cache.Add(job);
    if (changed) cache.MarkChanged(job);
    if (range.run != nullptr) jobs_.observer_.on_lease_divided(*range.run, job);
  }
  if (range.run != nullptr) Reached<"a leased range is broken up">();
  --range.kind->references;
  owned.ranges.erase(range.last_id());
}

void Ranges::WriteChange(const LiveJob& range, CommitWriter& commit) {
  internal::Progress progress = range.progress();
  for (size_t place = 0; place < range.count(); ++place) {
    SetProgressAt(range, place, progress);
    commit.Change(IdInRun(range.id(), place), progress);
  }
}

}  // namespace gyre
