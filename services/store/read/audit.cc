#include "services/store/read/audit.h"

#include <array>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/protocol/flow_keys.h"
#include "services/store/read/images.h"

namespace gyre {
namespace {

// Of records in memory at once.
constexpr size_t kMaxJobsPerRead = 1024;
constexpr size_t kMaxBytesPerRead = size_t{8} << 20;

// By partition and status.
using Counts = std::map<std::pair<Partition, v1::JobStatus>, int64_t>;

// The jobs of a run differ only in bytes that reading it has checked, so one stands for all.
void DecodeFirst(Tables& tables, JobRun jobs) { tables.DecodeJob(jobs.TakeFront(1)); }

// Takes rows by id.
class RowAudit {
 public:
  explicit RowAudit(Tables& tables) : tables_(tables) {}

  void Check(std::span<const JobId> ids) {
    while (!ids.empty()) {
      size_t read = 0;
      tables_.ReadJobs(ids, kMaxBytesPerRead, [&](size_t index, std::string_view record) {
        const JobRun row = tables_.ReadRun(record);
        if (index != read++ || row.first() != ids[index]) Fail(ids[read - 1], "another's record");
        const Partition partition = PartitionOf(row.first());
        if (row.first() <= std::exchange(last_[partition], row.last()))
          Fail(row.first(), "two records");
        DecodeFirst(tables_, row);
        counts[{partition, row.progress.status}] += row.count();
        jobs += row.count();
      });
      if (read == 0) Fail(ids[0], "no record");
      ids = ids.subspan(read);
    }
  }

  Counts counts;
  uint64_t jobs = 0;

 private:
  void Fail(JobId id, const char* has) const {
    tables_.Damaged(absl::StrCat("job ", FormatJobId(id), " has ", has));
  }

  Tables& tables_;
  std::array<JobId, kPartitionCount> last_{};
};

uint64_t AuditRows(Tables& tables, Counts& counts) {
  RowAudit audit(tables);
  std::vector<JobId> ids;
  tables.ScanJobs(0, /*ended=*/false, [&](const Tables::JobRow& row) {
    ids.push_back(row.id);
    if (ids.size() == kMaxJobsPerRead) audit.Check(std::exchange(ids, {}));
    return true;
  });
  audit.Check(ids);
  counts = std::move(audit.counts);
  return audit.jobs;
}

uint64_t AuditBlocks(Tables& tables) {
  uint64_t jobs = 0;
  tables.ScanBlocks(0, INT64_MAX, 0, [&](const Tables::Block& each) {
    const uint64_t id = each.id;
    bool empty = true;
    tables.ReadBlock(id, [&](std::string_view block) {
      // One whose jobs have all been purged still has their number.
      empty = block.empty();
      for (const JobRun& run : tables.RunsOf(block)) {
        DecodeFirst(tables, run);
        jobs += run.count();
      }
    });
    if (empty) tables.Damaged(absl::StrCat("archive block ", id, " is empty"));
    return true;
  });
  return jobs;
}

void DecodeAuditLog(Tables& tables) {
  v1::AuditEntry entry;
  const std::string start = FlowKey(FlowRowType::kAudit);
  tables.ScanFlow(start, start + start, [&](std::string_view, std::string_view value) {
    tables.Decode(value, entry);
    return true;
  });
}

}  // namespace

uint64_t AuditTables(Tables& tables) {
  Counts counts;
  const uint64_t jobs = AuditRows(tables, counts) + AuditBlocks(tables);
  DecodeAuditLog(tables);
  std::vector<Partition> all(kPartitionCount);
  std::iota(all.begin(), all.end(), 0);
  // Loading the partitions decodes the rest: receipts, fingerprints, outboxes and schedules.
  for (const PartitionImage& image : ImageSet::Load(tables, all, {})) {
    for (const auto& tally : image.tallies) counts[{image.partition, tally.status}] -= tally.jobs;
  }
  for (const auto& [place, surplus] : counts) {
    if (surplus == 0) continue;
    tables.Damaged(absl::StrCat("partition ", place.first, " has ", surplus < 0 ? "fewer" : "more",
                                " jobs than were stored in it"));
  }
  return jobs;
}

}  // namespace gyre
