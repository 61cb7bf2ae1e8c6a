// Stored jobs that stay encoded. One job counts as a run of one, so that whoever handles them need
// not care whether store.proto has them as a JobRecord or as a RunRecord.
//
// Both types borrow their bytes. Any thread may use them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"
#include "services/protocol/records.h"

namespace gyre {

// Which jobs, and the part of them that changes.
struct ProgressRun {
  // Of a Progress and of a RunProgress. Each returns false if it is malformed.
  [[nodiscard]] bool ReadOne(std::string_view encoded);
  [[nodiscard]] bool ReadRun(std::string_view encoded);

  // Adds it to an encoded Commit.
  void AppendToCommit(std::string& commit) const;

  // Takes the first jobs off it: at least one, and no more than it has.
  ProgressRun TakeFront(uint32_t jobs);

  JobId last() const { return IdInRun(first, count - 1); }
  bool Holds(JobId id) const {
    return PartitionOf(id) == PartitionOf(first) && TickOf(id) - TickOf(first) < count;
  }
  uint64_t SortKeyAt(uint32_t place) const {
    return sort_keys_ascend ? sort_key + place : sort_key;
  }

  JobId first = 0;
  uint32_t count = 1;
  v1::JobStatus status = v1::JOB_STATUS_UNSPECIFIED;
  uint32_t attempts = 0;
  bool sort_keys_ascend = false;
  // Whether `whole` says more than the fields here and a result.
  bool has_details = false;
  uint64_t sort_key = 0;
  // A list as in packed.h, or empty if no job has one.
  std::string_view results;
  // If it was read from a Progress: that, less its job. It then stands in for `results`.
  std::string_view whole;
};

struct JobRun {
  // Of a JobRecord or a RunRecord. Returns false if it is malformed.
  [[nodiscard]] bool Read(std::string_view record);

  // As a JobRecord if it is one job, and as a RunRecord otherwise.
  std::string Record() const;
  // The same, as a field of an encoded Commit, or of an archive block.
  void AppendToCommit(std::string& commit) const;
  void AppendToBlock(std::string& block) const;

  // Takes the first jobs off it: at least one, and no more than it has.
  JobRun TakeFront(uint32_t jobs);
  // That job alone, if it is one of these.
  std::optional<JobRun> Only(JobId id) const;

  JobId first() const { return progress.first; }
  JobId last() const { return progress.last(); }
  uint32_t count() const { return progress.count; }

  ProgressRun progress;
  // It has the payload only if there is a `head`.
  std::string_view spec;
  int64_t created_us = 0;
  // A list as in packed.h, unless there is a `head`.
  std::string_view payloads;
  // If it was read from a JobRecord: all of that but its progress.
  std::string_view head;
  bool has_callers = false;
};

}  // namespace gyre
