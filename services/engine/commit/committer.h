// Group commit: whatever gathers during one flush is the next flush.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "kernel/task.h"
#include "kernel/timer.h"
#include "services/protocol/commit_writer.h"
#include "services/runtime/backpressure.h"
#include "services/store/actors/store.h"

namespace gyre {

// The engine changes its memory first and tells the committer. Whatever it then says to anyone
// waits in WhenDurable, so nobody sees what a crash could undo. Used on the loop's thread.
class Committer {
 public:
  Committer(Service& engine, Store& store) : engine_(engine), store_(store) {}

  // The store's news.
  void OnDurable();
  void OnCheckpointed(JournalPosition position);

  // The open commit, to add a change to.
  CommitWriter& Open() {
    if (!std::exchange(open_, true)) flusher_.Soon();
    return writer_;
  }
  // Of the commit that has the latest change.
  uint64_t position() const { return open_ ? last_sealed_ + 1 : last_sealed_; }

  // Makes sure that there is an open commit, so that what is said next waits for the store's fence.
  // A lease alone misleads a kernel whose clock stood still while it was replaced.
  void PassFence();

  // Says that what follows need not commit together with what came before, which lets a very
  // large commit be split.
  void Boundary() {
    if (writer_.bytes() >= kSplitBytes) Seal();
  }

  // Of the commits that have been sealed and not checkpointed.
  Backpressure& uncheckpointed() { return uncheckpointed_; }

  // Calls `callback` once all that has been appended so far is durable, after those given earlier.
  void WhenDurable(Callback callback);
  // The same for a coroutine.
  Task<> Durable();
  // Has all that has been appended so far written to the tables, and then calls `callback`.
  void Checkpoint(Callback callback);
  // Adds to the counter once the open commit is durable, ahead of its callbacks. There must be one.
  void CountWhenDurable(Stat& counter, size_t amount = 1);
  // The last commit that is durable, and whose waiters have all been told.
  uint64_t announced() const {
    const uint64_t untold = waiters_.empty() ? UINT64_MAX : waiters_.front().position;
    return std::min(durable_, std::max<uint64_t>(untold, 1) - 1);
  }
  // Calls `callback` once a commit that has not been announced is.
  void WhenAnnounced(uint64_t position, Callback callback);

  // A time in microseconds that is later than any given before, whatever the clock does. It holds
  // across kernels and restarts once the change that uses it is durable.
  uint64_t NextTick(uint64_t now_us) { return tick_ = std::max(tick_ + 1, TickAt(now_us)); }
  uint64_t last_tick() const { return tick_; }
  // The first of this many that are consecutive.
  uint64_t NextTicks(uint64_t now_us, size_t count) {
    const uint64_t first = NextTick(now_us);
    tick_ += count - 1;
    return first;
  }
  // The same as `now_us`, unless a clock that was fast has left the ticks far ahead of it.
  uint64_t TickAt(uint64_t now_us) {
    if (tick_ > now_us + kMaxLeadUs) return TickWhileAhead();
    origin_us_.reset();
    return now_us;
  }
  void RaiseTick(uint64_t tick) { tick_ = std::max(tick_, tick); }

 private:
  static constexpr uint64_t kMaxLeadUs = 60'000'000;
  static constexpr size_t kSplitBytes = size_t{4} << 20;

  struct Waiter {
    uint64_t position;
    Callback callback;
  };

  struct Count {
    uint64_t position;
    Stat* counter;
    size_t amount;
  };

  uint64_t TickWhileAhead();
  void Seal();
  void Flush();
  void Notify();

  Service& engine_;
  Store& store_;
  CommitWriter writer_;
  bool open_ = false;
  std::deque<SealedCommit> sealed_;
  Backpressure uncheckpointed_{engine_};
  size_t checkpointed_bytes_ = 0;
  uint64_t last_sealed_ = 0;
  uint64_t durable_ = 0;
  bool flushing_ = false;
  uint64_t tick_ = 0;
  // While the ticks are far ahead: the tick at which the loop's clock would have read 0.
  std::optional<int64_t> origin_us_;
  std::deque<Waiter> waiters_;
  std::deque<Count> counts_;
  int deferrals_ = 0;
  Timer lease_check_{engine_.loop()};
  Part flusher_{engine_, [this] { Flush(); }};
  Part notifier_{engine_, [this] { Notify(); }};
};

}  // namespace gyre
