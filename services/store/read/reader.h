// Answers lookups from the shared tables, reading many rows at a time where it can.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "services/store/lookup.h"
#include "services/store/read/tables.h"

namespace gyre {

// Lives for one snapshot.
class Reader {
 public:
  explicit Reader(Tables& tables) : tables_(tables) {}

  // As Backend::Find, but for errors: if it throws, `answers` holds those that are complete.
  void Answer(std::span<const Lookup> lookups, size_t max_bytes, std::vector<Found>& answers);

  // Adds those of the jobs that have not succeeded to `found`, with their actors.
  void Load(std::span<const JobId> ids, Found& found);

 private:
  struct ArchiveBlock {
    std::string encoded;
    std::vector<JobRun> runs;
  };

  // Each answers one or more of the lookups, from the first on.
  std::vector<Found> ReadJobs(std::span<const Lookup> lookups, size_t max_bytes);
  std::vector<Found> ReadActors(std::span<const Lookup> lookups);

  Found ReadQueue(const QueueLookup& lookup);
  Found ReadHistory(const HistoryLookup& lookup);
  Found ReadFlow(const FlowLookup& lookup);
  Found ReadGroups(const GroupsLookup& lookup);
  Found ReadSchedules(const SchedulesLookup& lookup);

  // Adds the first job of each of these rows to the answer that `answer_for` gives for its index.
  // Returns how many it got through before it was past `max_bytes`, which is at least one of any.
  size_t AddRows(std::span<const JobId> ids, size_t max_bytes,
                 absl::FunctionRef<Found&(size_t)> answer_for);
  // Adds those of the jobs that are further on in a row, likewise. It stops as AddRows does.
  size_t AddFromRuns(std::span<const JobId> ids, size_t max_bytes,
                     absl::FunctionRef<Found&(size_t)> answer_for);
  void FillActors(std::span<Found> answers, uint64_t max_state_bytes = kSmallStateBytes);
  void FindInBlocks(JobId id, Found& found);
  bool FindInBlock(uint64_t block_id, JobId id, Found& found);
  // Jobs that are asked for together were mostly archived together, so what is read is kept.
  const std::vector<JobRun>& RunsOfBlock(uint64_t block_id);

  Tables& tables_;
  size_t bytes_ = 0;  // Roughly how much it has read.
  absl::node_hash_map<uint64_t, ArchiveBlock> blocks_;
  size_t block_bytes_ = 0;
  uint64_t block_of_last_job_ = 0;
};

}  // namespace gyre
