// What a checkpoint does to the tables of jobs, archive blocks and counts, whichever database holds
// them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "services/store/backend.h"
#include "services/store/journal/net_effect.h"
#include "services/store/queues.h"

namespace gyre {

// Of journal records, in one transaction.
inline constexpr size_t kMaxCheckpointBytes = size_t{8} << 20;
// In one transaction.
inline constexpr int kMaxBlocksToExpire = 2048;
inline constexpr absl::Duration kExpireReceiptsEvery = absl::Minutes(1);

inline uint64_t StoredMicros(absl::Time time) {
  return std::max<int64_t>(absl::ToUnixMicros(time), 0);
}

struct BlockRow {
  JobId first_job = 0;
  JobId last_job = 0;
  uint64_t finished_us = 0;
  uint64_t jobs = 0;
  std::string fingerprints;  // Empty if no job has one.
  std::string block;
  // Those of its jobs that have rows of history.
  std::vector<JobId> histories;
};

// A job that has not succeeded, or a run of them, as the columns of their table have it.
struct JobRow {
  JobRun jobs;
  std::string queue;
  SortKey sort_key;
  v1::JobStatus status;
  std::string_view kind;
  std::string_view key;
  std::optional<uint64_t> fingerprint;
  std::optional<uint64_t> expires_us;
};

// Consecutive ticks of one partition.
struct IdRange {
  JobId first = 0;
  JobId last = 0;
};

// It points into the effect, which must outlive it.
class JobChanges {
 public:
  // A partition, a kind, a status and a priority.
  using Tally = std::tuple<Partition, std::string_view, int, int>;

  struct ActorChange {
    int64_t backlog = 0;
    // The job that held its key before, and the one that does now, if their rows changed.
    JobId old_head = 0;
    JobId head = 0;
  };

  // Deletes the rows that hold any of the jobs in some ranges, which are sorted and do not overlap.
  // Returns their records, each once and kept by the effect.
  using RowTaker = absl::FunctionRef<std::vector<std::string_view>(std::span<const IdRange>)>;

  // It uses up the effect's jobs. Throws a StoreError if a row is missing or a record is malformed.
  JobChanges(NetEffect& effect, RowTaker take_rows);

  void ForEachBlock(const Retention& retention,
                    absl::FunctionRef<void(const BlockRow&)> write) const;

  // To be inserted.
  std::vector<JobRow> rows;
  // To be added to what is stored. None is zero.
  absl::btree_map<Tally, int64_t> tallies;
  // The same for backlogs. A head replaces the stored one, unless it is 0.
  absl::btree_map<NetEffect::ActorName, ActorChange> actors;

 private:
  class Parsed;

  struct Succeeded {
    JobRun jobs;
    std::optional<uint64_t> fingerprint;
  };

  void ChangeRows(std::span<const ProgressRun> changes, RowTaker take_rows);
  void Add(const JobRun& jobs);
  void AddWithPayload(const JobRun& job, std::string_view payload);
  void AddAsItIs(const JobRun& jobs);
  void Count(const Parsed& jobs, int64_t change);

  NetEffect& effect_;
  // By id.
  std::deque<Succeeded> succeeded_;
};

}  // namespace gyre
