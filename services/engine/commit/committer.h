// Group commit: whatever gathers during one flush is the next flush.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "kernel/loop.h"
#include "kernel/phase_handles.h"
#include "services/protocol/commit_writer.h"
#include "services/store/store.h"

namespace gyre {

// The engine changes its memory first and tells the committer. Whatever it then says to anyone
// waits in WhenDurable, so nobody sees what a crash could undo. Used on the loop's thread.
class Committer {
 public:
  Committer(Loop& loop, Store& store)
      : loop_(loop), store_(store), flusher_(loop), notifier_(loop) {}

  // The open commit, to add a change to.
  CommitWriter& Open() {
    if (!std::exchange(open_, true)) flusher_.Start([this] { Flush(); });
    return writer_;
  }
  // Of the commit that has the latest change.
  uint64_t position() const { return open_ ? last_sealed_ + 1 : last_sealed_; }

  // Makes sure that there is an open commit, so that what is said next waits for the store's fence.
  // A lease alone misleads a kernel whose clock stood still while it was replaced.
  void PassFence();

  // Says that what follows need not commit together with what came before, which lets a very
  // large commit be split.
  void Boundary();

  // What has not been given to the store yet.
  size_t unflushed_bytes() const { return sealed_bytes_ + writer_.bytes(); }
  // Whether the disk is so far behind that nothing more should be started.
  bool Behind() const { return unflushed_bytes() >= size_t{64} << 20; }

  // Calls `callback` once all that has been appended so far is durable, after those given earlier.
  void WhenDurable(Callback callback);
  // Whether a commit is durable, and all who waited for it have been told.
  bool Announced(uint64_t position) const {
    return position <= durable_ && (waiters_.empty() || waiters_.front().position > position);
  }
  // Calls `callback` once a commit that has not been announced is.
  void WhenAnnounced(uint64_t position, Callback callback);

  // A time in microseconds that is later than any given before, whatever the clock does. It holds
  // across kernels and restarts once the change that uses it is durable.
  uint64_t NextTick(uint64_t now_us) { return tick_ = std::max(tick_ + 1, TickAt(now_us)); }
  // The same as `now_us`, unless a clock that was fast has left the ticks far ahead of it.
  uint64_t TickAt(uint64_t now_us) {
    if (tick_ > now_us + kMaxLeadUs) return TickWhileAhead();
    origin_us_.reset();
    return now_us;
  }
  void RaiseTick(uint64_t tick) { tick_ = std::max(tick_, tick); }

 private:
  static constexpr uint64_t kMaxLeadUs = 60'000'000;

  struct Waiter {
    uint64_t position;
    Callback callback;
  };

  uint64_t TickWhileAhead();
  void Seal();
  void Flush();
  void Notify();

  Loop& loop_;
  Store& store_;
  CommitWriter writer_;
  bool open_ = false;
  std::deque<std::string> sealed_;
  size_t sealed_bytes_ = 0;
  uint64_t last_sealed_ = 0;
  uint64_t durable_ = 0;
  bool flushing_ = false;
  uint64_t tick_ = 0;
  // While the ticks are far ahead: the tick at which the loop's clock would have read 0.
  std::optional<int64_t> origin_us_;
  std::deque<Waiter> waiters_;
  Immediate flusher_;
  Immediate notifier_;
};

}  // namespace gyre
