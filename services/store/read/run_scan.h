// The part of a queue that is stored in runs.
#pragma once

#include <cstddef>
#include <vector>

#include "services/store/lookup.h"
#include "services/store/read/tables.h"

namespace gyre {

// Lives for one lookup. Runs that different kernels accepted may overlap in their sort keys, so
// where the answer ends is known only once they have been read.
class RunScan {
 public:
  RunScan(Tables& tables, const QueueLookup& lookup) : tables_(tables), lookup_(lookup) {}

  // Returns the sort key before which it has every job. That is `end`, unless the lookup's limits
  // come first; it is then past the lookup's start.
  SortKey ReadUntil(SortKey end);

  // Gives up the jobs that it has before `end`, in order of each run's first.
  std::vector<FoundRun> Before(SortKey end);

  size_t bytes() const { return bytes_; }

 private:
  bool Full(size_t more_rows) const;
  void ReadPending();

  Tables& tables_;
  const QueueLookup& lookup_;
  std::vector<JobId> pending_;
  std::vector<FoundRun> runs_;
  size_t jobs_ = 0;
  size_t bytes_ = 0;
};

}  // namespace gyre
