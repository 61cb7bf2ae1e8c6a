// Runs of jobs, and the changes that have been made to them.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "services/common/job_id.h"
#include "services/protocol/job_run.h"

namespace gyre {

// A change only notes which jobs it is the latest of, so a run is split once however often parts of
// it change. It borrows what its runs do, and belongs to one thread.
class JobSet {
 public:
  // Returns false unless they come after all others of their partition.
  [[nodiscard]] bool Add(const JobRun& jobs);

  // Applies a change to those of its jobs that are here, and adds the rest of it to `elsewhere`.
  void Change(ProgressRun change, std::vector<ProgressRun>& elsewhere);

  // Gives each longest part of a run whose jobs have the same latest change, with that as its
  // progress, in the order that they were added. It uses the set up.
  void Drain(absl::FunctionRef<void(const JobRun&)> visit);

 private:
  static constexpr uint32_t kUnchanged = UINT32_MAX;

  struct Place {
    JobId first;
    uint32_t count;
    uint32_t start;  // In latest_.
  };

  std::deque<JobRun> runs_;
  std::array<std::vector<Place>, kPartitionCount> places_;
  std::deque<ProgressRun> changes_;
  // For each job of runs_, an index into changes_.
  std::vector<uint32_t> latest_;
};

}  // namespace gyre
