// Cuts ranges of jobs, and breaks them up. See Range in model.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "services/engine/state/model.h"
#include "services/protocol/commit_writer.h"

namespace gyre {

class WorkingSet;

class Ranges {
 public:
  // A range is leased whole, so this bounds how far it can take a pull past its limit in bytes.
  static constexpr size_t kMaxBytesPerJob = 2048;

  explicit Ranges(WorkingSet& jobs) : jobs_(jobs) {}

  // Whether a queued job with this spec, and no callers, may be in a range.
  static bool Suits(const Kind& kind, const SpecView& spec) {
    return kind.handler == nullptr && spec.key().empty() && spec.idempotency_key().empty() &&
           !spec.has_start() && !spec.has_debounce() && !spec.has_expire_after() &&
           spec.encoded().size() <= kMaxBytesPerJob;
  }

  // Puts a range in memory, with no status yet.
  static LiveJob& Place(OwnedPartition& owned, Kind& kind, JobId first, int64_t created_us,
                        std::vector<Spec> specs);
  // Makes a range of the first jobs of one that has not finished, or returns that if it has no
  // more. The caller must pass the result to WorkingSet::Move.
  static LiveJob& TakeFront(LiveJob& range, size_t count);
  // Replaces it with a LiveJob for each of its jobs.
  void BreakUp(LiveJob& range);

  // Adds the progress of each of its jobs to a commit.
  static void WriteChange(const LiveJob& range, CommitWriter& commit);

 private:
  WorkingSet& jobs_;
};

}  // namespace gyre
