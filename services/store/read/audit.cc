#include "services/store/read/audit.h"

#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/store/read/images.h"

namespace gyre {
namespace {

// Of records in memory at once.
constexpr size_t kMaxJobsPerRead = 1024;
constexpr size_t kMaxBytesPerRead = size_t{8} << 20;

// By partition and status.
using Counts = std::map<std::pair<Partition, v1::JobStatus>, int64_t>;

void DecodeJobs(Tables& tables, std::span<const JobId> ids, Counts& counts) {
  while (!ids.empty()) {
    size_t read = 0;
    tables.ReadJobs(ids, kMaxBytesPerRead, [&](size_t index, std::string_view record) {
      internal::JobRecord job;
      tables.Decode(record, job);
      if (index != read++ || job.id() != ids[index]) {
        tables.Damaged(absl::StrCat("job ", FormatJobId(ids[read - 1]), " has another's record"));
      }
      ++counts[{PartitionOf(job.id()), job.progress().status()}];
    });
    if (read == 0) tables.Damaged(absl::StrCat("job ", FormatJobId(ids[0]), " has no record"));
    ids = ids.subspan(read);
  }
}

uint64_t AuditRows(Tables& tables, Counts& counts) {
  uint64_t jobs = 0;
  std::vector<JobId> ids;
  tables.ScanJobs(0, /*ended=*/false, [&](const Tables::JobRow& row) {
    ++jobs;
    ids.push_back(row.id);
    if (ids.size() == kMaxJobsPerRead) DecodeJobs(tables, std::exchange(ids, {}), counts);
    return true;
  });
  DecodeJobs(tables, ids, counts);
  return jobs;
}

uint64_t AuditPacks(Tables& tables) {
  uint64_t jobs = 0;
  tables.ScanPacks(0, INT64_MAX, 0, [&](uint64_t id, JobId) {
    internal::Pack pack;
    tables.ReadPack(id, [&](std::string_view encoded) { tables.Decode(encoded, pack); });
    if (pack.jobs().empty()) tables.Damaged(absl::StrCat("pack ", id, " is empty"));
    jobs += pack.jobs_size();
    return true;
  });
  return jobs;
}

}  // namespace

uint64_t AuditTables(Tables& tables) {
  Counts counts;
  const uint64_t jobs = AuditRows(tables, counts) + AuditPacks(tables);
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
