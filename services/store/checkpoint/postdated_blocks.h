// Archive blocks expire in order, so one that was written while the wall clock was far ahead would
// keep itself and all later ones until the clock caught up.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "kernel/clock.h"

namespace gyre {

// An archive block is older than those that follow it. So one that is dated in the future expires
// with the next that is not, or, if there is none, once it has been seen for as long as archive
// blocks are kept. Even a clock that is behind makes none expire early. Used on the checkpointing
// thread.
class PostdatedBlocks {
 public:
  struct ArchiveBlock {
    uint64_t id = 0;
    uint64_t finished_us = 0;
  };
  // Gives the first archive block after `after` that is dated no later than `now_us`, or else the
  // one that will be written next, dated `now_us`.
  using Finder = absl::FunctionRef<ArchiveBlock(uint64_t after, uint64_t now_us)>;

  explicit PostdatedBlocks(absl::Duration keep) : keep_(keep) {}

  // The archive blocks through this one have expired, whatever their dates. It seldom calls `find`.
  uint64_t ExpiredThrough(uint64_t now_us, Finder find) {
    if (MonotonicNs() < due_ns_) return expired_;
    expired_ = expiring_;
    const ArchiveBlock next = find(expired_, now_us);
    expiring_ = next.id - 1;
    due_ns_ = DeadlineNs(MonotonicNs(), keep_ - absl::Microseconds(now_us - next.finished_us));
    return expired_;
  }

 private:
  const absl::Duration keep_;
  uint64_t expired_ = 0;
  // What that becomes at due_ns_.
  uint64_t expiring_ = 0;
  int64_t due_ns_ = 0;
};

}  // namespace gyre
