// Jobs that failed or were cancelled while the wall clock was far ahead. Once it has been corrected
// their dates are in the future, and they would wait that much longer to be retried or to expire.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernel/timer.h"
#include "services/engine/lifecycle/lifecycle.h"

namespace gyre {

// Searches the store for them, a page at a time, after a correction and in each partition that the
// kernel adopts. It may be the clock that is wrong this time, so it deletes no job before
// --keep-failed has passed by the loop's clock. Used on the loop's thread.
class PostdatedJobs {
 public:
  PostdatedJobs(Context& context, WorkingSet& jobs, Lifecycle& lifecycle);

  void Adopt(const PartitionImage& image);

 private:
  struct Search {
    explicit Search(Loop& loop);

    // Those that are still to be searched, from the last.
    std::vector<std::string> queues;
    // When each partition is to be searched, by the loop's clock.
    std::array<int64_t, kPartitionCount> due_ns;
    // Those that are being searched.
    PartitionSet partitions;
    Timer pause;
  };

  void Watch();
  void StartIfDue(Search& search);
  void ReadPage(Search& search, SortKey from);
  bool IsPostdated(const internal::Progress& progress);
  void Correct(LiveJob& job);
  // Later than this, a date cannot be put down to clocks that merely disagree.
  uint64_t HorizonUs() { return context_.NowUs() + Micros(kClockCorrection); }

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  uint64_t corrections_ = 0;
  Search retrying_;
  Search ended_;
  Timer watch_;
};

}  // namespace gyre
