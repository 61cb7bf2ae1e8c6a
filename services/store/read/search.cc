#include "services/store/read/search.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "services/store/backend.h"
#include "services/store/read/bounds.h"
#include "services/store/read/job_page.h"

namespace gyre {
namespace {

using Place = JobPage::Place;

// For each source of one lookup.
constexpr size_t kMaxRecordsRead = 2048;
constexpr size_t kMaxBlocksRead = 256;
constexpr size_t kMaxBytesRead = size_t{4} << 20;
constexpr size_t kMaxActorSeeks = 64;

// Reads the records of the rows that a scan of an index finds, several at a time.
class RowSearch {
 public:
  RowSearch(Tables& tables, JobPage& page, size_t limit)
      : tables_(tables), page_(page), batch_rows_(limit + 1) {}

  // None of the row's jobs is before `start`, and none of a later row's is before `floor`. Returns
  // whether the scan should go on.
  bool Visit(const Tables::JobRow& row, Place start, Place floor) {
    if (floor >= page_.end() || (++scanned_ > kMaxRowsScanned && page_.EndAt(floor))) return false;
    if (start < page_.end() && page_.MayWant(row)) batch_.emplace_back(row.id, start);
    if (batch_.size() >= batch_rows_) ReadBatch();
    return true;
  }

  void ReadBatch() {
    for (std::span rest = batch_; !rest.empty();) {
      const Place start = rest.front().second;
      const bool spent = records_ >= kMaxRecordsRead || bytes_ >= kMaxBytesRead;
      const bool skip = start >= page_.end() || (spent && page_.EndAt(start));
      rest = rest.subspan(skip ? 1 : Read(spent ? rest.first(1) : rest));
    }
    batch_.clear();
    // The filter is letting few through.
    batch_rows_ = std::min(2 * batch_rows_, kMaxRecordsRead / 2);
  }

 private:
  using Candidate = std::pair<JobId, Place>;

  // Only so many, since the records come with their payloads. Returns how many.
  size_t Read(std::span<const Candidate> rows) {
    std::vector<JobId> ids;
    for (const Candidate& row : rows) ids.push_back(row.first);
    size_t count = ids.size();
    const size_t limit = bytes_ + kMaxBytesPerLookup;
    tables_.ReadJobs(ids, kMaxBytesPerLookup, [&](size_t index, std::string_view record) {
      page_.Offer(tables_.ReadRun(record));
      bytes_ += record.size();
      if (bytes_ > limit) count = index + 1;
    });
    records_ += count;
    return count;
  }

  Tables& tables_;
  JobPage& page_;
  size_t batch_rows_;
  std::vector<Candidate> batch_;
  size_t scanned_ = 0;
  size_t records_ = 0;
  size_t bytes_ = 0;
};

void SearchRows(Tables& tables, const ListLookup& lookup, JobPage& page) {
  RowSearch search(tables, page, lookup.limit);
  const bool ended = !page.matcher().AllowsUnfinished();
  if (lookup.order == ListOrder::kLastEnded) {
    tables.ScanEnded(lookup.filter.kind(), lookup.filter.status(), page.start(),
                     [&](const Tables::JobRow& row, uint64_t finished_us) {
                       const Place place = page.PlaceOf(row.id, finished_us);
                       return search.Visit(row, place, place);
                     });
  } else if (lookup.order == ListOrder::kNewest) {
    tables.ScanJobsBack(page.start().job, ended, [&](const Tables::JobRow& row) {
      const Place floor = page.PlaceOf(row.id + kIdsPerRun);
      return search.Visit(row, row.is_run ? floor : page.PlaceOf(row.id), floor);
    });
  } else {
    tables.ScanJobs(EarliestRunWith(page.start().job), ended, [&](const Tables::JobRow& row) {
      const Place place = page.PlaceOf(row.id);
      return (place < page.from() && !row.is_run) || search.Visit(row, place, place);
    });
  }
  search.ReadBatch();
}

void SearchBlocks(Tables& tables, ListOrder order, JobPage& page) {
  size_t blocks = 0;
  size_t bytes = 0;
  // `start` and `floor` are as for a row.
  const auto visit = [&](const Tables::Block& block, Place start, Place floor) {
    if (floor >= page.end()) return false;
    const bool spent = blocks >= kMaxBlocksRead || bytes >= kMaxBytesRead;
    if (start >= page.end() || (spent && page.EndAt(start))) return true;
    ++blocks;
    tables.ReadBlock(block.id, [&](std::string_view encoded) {
      bytes += encoded.size();
      for (const JobRun& jobs : tables.RunsOf(encoded)) page.Offer(jobs);
    });
    return true;
  };
  const JobId from = page.start().job;
  if (order == ListOrder::kOldest) {
    tables.ScanBlocks(EarliestBlockWith(from), kMaxJobId, from, [&](const Tables::Block& block) {
      return visit(block, page.PlaceOf(block.first_job), page.PlaceOf(block.first_job));
    });
  } else {
    tables.ScanBlocksBack(from, [&](const Tables::Block& block) {
      return visit(block, page.PlaceOf(block.last_job),
                   page.PlaceOf(block.first_job + kMaxIdsPerBlock));
    });
  }
}

}  // namespace

Found SearchJobs(Tables& tables, const ListLookup& lookup) {
  JobPage page(tables, lookup);
  if (lookup.filter.status() != v1::JOB_STATUS_SUCCEEDED) SearchRows(tables, lookup, page);
  if (page.matcher().Allows(v1::JOB_STATUS_SUCCEEDED)) SearchBlocks(tables, lookup.order, page);
  return page.Finish();
}

Found SearchActors(Tables& tables, const ActorsLookup& lookup) {
  Found found;
  std::optional<HeadLookup>& next = found.next_actor;
  next = lookup.from;
  if (next->kind < lookup.kind) next = {lookup.kind, lookup.prefix};
  const auto visit = [&](v1::ActorSummary actor) {
    if (!lookup.kind.empty() && actor.kind() != lookup.kind) return false;
    if (actor.key() < lookup.prefix) {
      next = {actor.kind(), lookup.prefix};
    } else if (!actor.key().starts_with(lookup.prefix)) {
      // "!" is before every character of a kind.
      if (lookup.kind.empty()) next = {actor.kind() + "!", ""};
    } else if (found.summaries.size() == lookup.limit) {
      next = {actor.kind(), actor.key()};
    } else {
      found.summaries.push_back(std::move(actor));
      return true;
    }
    return false;
  };
  for (size_t seeks = 0; next.has_value() && found.summaries.size() < lookup.limit; ++seeks) {
    if (seeks == kMaxActorSeeks) break;
    const HeadLookup from = *std::exchange(next, std::nullopt);
    tables.ScanActors(from, visit);
  }
  return found;
}

}  // namespace gyre
