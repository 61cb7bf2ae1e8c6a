#include "services/engine/commit/committer.h"

#include <ranges>
#include <utility>

#include "kernel/future.h"
#include "services/common/rare_path.h"

namespace gyre {
namespace {

constexpr absl::Duration kCheckLeaseEvery = absl::Milliseconds(5);
constexpr int kMaxDeferrals = 3;
// A batch of jobs adds to the same few counters over and over.
constexpr int kCountsSearched = 6;

// A large commit is announced over several turns, about a millisecond in each.
constexpr size_t kWaitersPerTurn = 1024;

}  // namespace

void Committer::PassFence() {
  if (store_.shared()) Open();
}

void Committer::WhenDurable(Callback callback) {
  waiters_.push_back({position(), std::move(callback)});
  if (position() == durable_) notifier_.Soon();
}

Task<> Committer::Durable() {
  Future<absl::Status> durable;
  WhenDurable([resolve = durable.resolver()]() mutable { resolve(absl::OkStatus()); });
  (co_await durable).IgnoreError();
}

void Committer::Checkpoint(Callback callback) {
  WhenDurable(
      [this, callback = std::move(callback)]() mutable { store_.Sync(std::move(callback)); });
}

void Committer::WhenAnnounced(uint64_t position, Callback callback) {
  waiters_.insert(std::ranges::upper_bound(waiters_, position, {}, &Waiter::position),
                  {position, std::move(callback)});
}

// Ticks that stood still until the clock caught up would make every wait and every lease seem new.
// So they go on by the loop's clock, a sixteenth slower, which lets the wall clock catch up too.
uint64_t Committer::TickWhileAhead() {
  Reached<"ticks are far ahead of the clock">();
  const int64_t run_us = engine_.loop().NowNs() / 1000 * 15 / 16;
  const int64_t least_us = static_cast<int64_t>(tick_) - run_us;
  origin_us_ = std::max(origin_us_.value_or(least_us), least_us);
  return *origin_us_ + run_us;
}

void Committer::Seal() {
  const size_t bytes = writer_.bytes();
  uncheckpointed_.Add(bytes);
  sealed_.push_back({writer_.Finish(tick_), bytes});
  open_ = false;
  ++last_sealed_;
}

void Committer::Flush() {
  if (flushing_ || (!open_ && sealed_.empty())) return;
  // What this commit has set in motion joins it: a job is accepted and leased in one flush.
  if (sealed_.empty() && engine_.has_more() && ++deferrals_ <= kMaxDeferrals) {
    return flusher_.Soon();
  }
  deferrals_ = 0;
  if (sealed_.empty()) Seal();
  flushing_ = true;
  store_.Commit(std::move(sealed_.front()));
  sealed_.pop_front();
}

void Committer::OnDurable() {
  flushing_ = false;
  for (++durable_; !counts_.empty() && counts_.front().position <= durable_; counts_.pop_front()) {
    counts_.front().counter->Add(static_cast<int64_t>(counts_.front().amount));
  }
  Notify();
  Flush();
}

void Committer::OnCheckpointed(JournalPosition position) {
  uncheckpointed_.Remove(position.bytes - std::exchange(checkpointed_bytes_, position.bytes));
}

void Committer::CountWhenDurable(Stat& counter, size_t amount) {
  for (Count& count : counts_ | std::views::reverse | std::views::take(kCountsSearched)) {
    if (count.counter != &counter || count.position != position()) continue;
    count.amount += amount;
    return;
  }
  counts_.push_back({position(), &counter, amount});
}

void Committer::Notify() {
  if (!store_.CheckLease()) {
    Reached<"answers wait for the node's lease">();
    return lease_check_.Start(kCheckLeaseEvery, [this] { notifier_.Soon(); });
  }
  for (size_t count = 0; !waiters_.empty() && waiters_.front().position <= durable_; ++count) {
    if (count == kWaitersPerTurn) return notifier_.Soon();
    Callback callback = std::move(waiters_.front().callback);
    waiters_.pop_front();
    callback();
  }
}

}  // namespace gyre
