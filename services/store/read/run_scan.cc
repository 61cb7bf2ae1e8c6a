#include "services/store/read/run_scan.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "services/protocol/packed.h"
#include "services/store/read/bounds.h"

namespace gyre {
namespace {

// A run's size is known only when it has been read, so this bounds how far a scan can overshoot.
constexpr size_t kMaxRowsPerRead = 32;

SortKey StartOf(const FoundRun& run) { return {run.first_sort_key, run.first}; }

// How many of a run's jobs stand before `bound`.
uint32_t JobsBefore(SortKey start, uint32_t count, SortKey bound) {
  if (bound <= start) return 0;
  const uint64_t place = bound.order - start.order;
  if (place >= count) return count;
  return IdInRun(start.job, place) < bound.job ? place + 1 : place;
}

}  // namespace

SortKey RunScan::ReadUntil(SortKey end) {
  const uint64_t from = lookup_.from.order;
  const SortKey earliest{from - std::min<uint64_t>(from, kMaxJobsPerRun - 1), 0};
  const size_t expected = (lookup_.limit / kMaxJobsPerRun + 4) * SpreadOf(lookup_.partitions);
  size_t scanned = 0;
  tables_.ScanQueue(RunQueue(lookup_.name), earliest, expected, [&](SortKey start) {
    if (start >= end) return false;
    if (pending_.size() == kMaxRowsPerRead || Full(pending_.size())) ReadPending();
    // A run that has begun must be read, or the queue could never be got past it.
    if (start > lookup_.from && (++scanned > kMaxRowsScanned || Full(0))) {
      end = start;
      return false;
    }
    if (lookup_.partitions[PartitionOf(start.job)]) pending_.push_back(start.job);
    return true;
  });
  ReadPending();
  return end;
}

// It expects further rows to be like those so far, and the first ones to be full.
bool RunScan::Full(size_t more_rows) const {
  const size_t rows = runs_.size();
  const size_t jobs = jobs_ + more_rows * (rows == 0 ? kMaxJobsPerRun : jobs_ / rows);
  const size_t bytes = bytes_ + (rows == 0 ? 0 : more_rows * bytes_ / rows);
  return jobs >= lookup_.limit || bytes > kMaxBytesPerLookup;
}

void RunScan::ReadPending() {
  tables_.ReadJobs(pending_, kMaxJobId, [this](size_t, std::string_view record) {
    JobRun run = tables_.ReadRun(record);
    const uint32_t passed =
        JobsBefore({run.progress.sort_key, run.first()}, run.count(), lookup_.from);
    if (passed == run.count()) return;
    if (passed > 0) run.TakeFront(passed);
    runs_.push_back({run.first(), run.count(), run.created_us, run.progress.status,
                     run.progress.sort_key, run.progress.attempts, std::string(run.spec),
                     std::string(run.payloads)});
    jobs_ += run.count();
    // Once they are loaded, each job has a copy of what they share.
    bytes_ += run.payloads.size() + run.count() * run.spec.size();
  });
  pending_.clear();
}

std::vector<FoundRun> RunScan::Before(SortKey end) {
  for (FoundRun& run : runs_) {
    const uint32_t kept = JobsBefore(StartOf(run), run.count, end);
    if (kept == std::exchange(run.count, kept)) continue;
    std::string_view payloads = run.payloads;
    run.payloads.resize(PopList(payloads, kept).size());
  }
  std::erase_if(runs_, [](const FoundRun& run) { return run.count == 0; });
  std::ranges::sort(runs_, {}, StartOf);
  return std::move(runs_);
}

}  // namespace gyre
