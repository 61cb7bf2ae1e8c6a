#include "services/engine/commit/committer.h"

#include <utility>

namespace gyre {
namespace {

constexpr size_t kSplitBytes = size_t{8} << 20;

// A large commit is announced over several iterations, about a millisecond in each.
constexpr size_t kWaitersPerIteration = 1024;

}  // namespace

void Committer::PassFence() {
  if (store_.shared()) Open();
}

void Committer::Boundary() {
  if (writer_.bytes() >= kSplitBytes) Seal();
}

void Committer::WhenDurable(Callback callback) {
  waiters_.push_back({position(), std::move(callback)});
  if (position() == durable_) notifier_.Start([this] { Notify(); });
}

void Committer::WhenAnnounced(uint64_t position, Callback callback) {
  waiters_.insert(std::ranges::upper_bound(waiters_, position, {}, &Waiter::position),
                  {position, std::move(callback)});
}

// Ticks that stood still until the clock caught up would make every wait and every lease seem new.
// So they go on by the loop's clock, a sixteenth slower, which lets the wall clock catch up too.
uint64_t Committer::TickWhileAhead() {
  const int64_t run_us = loop_.NowNs() / 1000 * 15 / 16;
  const int64_t least_us = static_cast<int64_t>(tick_) - run_us;
  origin_us_ = std::max(origin_us_.value_or(least_us), least_us);
  return *origin_us_ + run_us;
}

void Committer::Seal() {
  sealed_bytes_ += sealed_.emplace_back(writer_.Finish(tick_)).size();
  open_ = false;
  ++last_sealed_;
}

void Committer::Flush() {
  if (flushing_ || (!open_ && sealed_.empty())) return;
  if (sealed_.empty()) Seal();
  flushing_ = true;
  sealed_bytes_ -= sealed_.front().size();
  store_.Commit(std::move(sealed_.front()), [this] {
    flushing_ = false;
    ++durable_;
    Flush();
    Notify();
  });
  sealed_.pop_front();
}

void Committer::Notify() {
  if (!store_.CheckLease()) return;
  for (size_t count = 0; !waiters_.empty() && waiters_.front().position <= durable_; ++count) {
    if (count == kWaitersPerIteration) return notifier_.Start([this] { Notify(); });
    Callback callback = std::move(waiters_.front().callback);
    waiters_.pop_front();
    callback();
  }
}

}  // namespace gyre
