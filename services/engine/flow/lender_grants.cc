// Who gets which permits, and when.
#include <algorithm>
#include <utility>

#include "services/common/rare_path.h"
#include "services/engine/flow/lender.h"

namespace gyre {
namespace {

// How far ahead permits are made, beyond the time that they take to arrive, and how many of those
// milliseconds may pass before more are.
constexpr absl::Duration kAdvance = absl::Milliseconds(50);
constexpr absl::Duration kBatch = absl::Milliseconds(10);
// Accounts that share a rate take turns of this much of it.
constexpr absl::Duration kSlice = absl::Milliseconds(5);
constexpr size_t kTurnsAtOnce = 8192;

// After this many moves an account takes any room that it finds, and after one more it keeps some.
constexpr uint32_t kMovesToJumpQueues = 2;
// A concurrency is kept for an account that waits for a rate only if that is this near.
constexpr absl::Duration kMaxReservation = absl::Seconds(1);

absl::Duration NextOf(const Bucket& bucket) {
  return bucket.limit.rate.exists() ? bucket.meter.Next(bucket.limit.rate)
                                    : -absl::InfiniteDuration();
}

}  // namespace

absl::Duration Lender::Earliest(const Account& account) const {
  return limits_.Now() + account.census->lead;
}

absl::Duration Lender::Horizon() const { return limits_.Now() + kAdvance + lead_; }

bool Lender::IsFull(const Bucket& bucket, const Account& account) const {
  const bool reserved = bucket.reserved_for != nullptr && bucket.reserved_for != &account;
  if (reserved && bucket.limit.rate.exists()) return true;
  if (!bucket.limit.spec.has_concurrency()) return false;
  return !IsCounted(bucket.limit) ||
         bucket.in_use + (reserved ? 1 : 0) >= bucket.limit.spec.concurrency();
}

Bucket* Lender::BlockerOf(const Account& account, const Bucket* at) const {
  absl::Duration latest = Earliest(account);
  if (at != nullptr) {
    const bool jumps = !at->limit.rate.exists() || account.moves >= kMovesToJumpQueues;
    latest = jumps ? Horizon() : std::max(latest, NextOf(*at));
  }
  Bucket* blocker = nullptr;
  for (Bucket* bucket : account.buckets) {
    if (IsFull(*bucket, account)) return bucket;
    if (NextOf(*bucket) <= latest) continue;
    latest = NextOf(*bucket);
    blocker = bucket;
  }
  return blocker;
}

void Lender::Wait(Account& account, Bucket& bucket, bool first) {
  LeaveQueue(account);
  account.waits_at = &bucket;
  const double place = bucket.limit.spec.has_concurrency()
                           ? static_cast<double>(account.held) / account.weight
                           : bucket.served + 1.0 / account.weight;
  account.wait_key = {first ? -1.0 : place, ++numbers_};
  bucket.waiters.emplace(account.wait_key, &account);
  ++bucket.limit.waiters;
  Plan(bucket);
  if (account.told_of != &bucket.limit) NewsFor(account);
}

void Lender::LeaveQueue(Account& account) {
  Bucket* bucket = std::exchange(account.waits_at, nullptr);
  if (bucket == nullptr) return;
  bucket->waiters.erase(account.wait_key);
  --bucket->limit.waiters;
  Plan(*bucket);
}

void Lender::StopWaiting(Account& account) {
  LeaveQueue(account);
  Unreserve(account);
}

void Lender::Unreserve(Account& account) {
  Bucket* bucket = std::exchange(account.reserved, nullptr);
  if (bucket == nullptr) return;
  bucket->reserved_for = nullptr;
  Plan(*bucket);
}

void Lender::Plan(Bucket& bucket) {
  std::optional<absl::Duration> time;
  if (bucket.accounts == 0) {
    time = bucket.meter.full_at() + kMaxAdvance;
  } else if (!bucket.waiters.empty() && IsFull(bucket, *bucket.waiters.begin()->second)) {
    full_[bucket.number] = &bucket;
  } else if (!bucket.waiters.empty()) {
    time = NextOf(bucket);
  }
  server_.Soon();
  if (time == bucket.agenda_time) return;
  if (bucket.agenda_time.has_value()) agenda_.erase({*bucket.agenda_time, bucket.number});
  bucket.agenda_time = time;
  if (time.has_value()) agenda_.emplace(std::pair(*time, bucket.number), &bucket);
}

void Lender::Serve() {
  const Context::Instant instant(context_);
  const absl::Duration horizon = Horizon();
  size_t turns = 0;
  for (; turns < kTurnsAtOnce && !agenda_.empty() && agenda_.begin()->first.first <= horizon;
       ++turns) {
    Bucket& bucket = *agenda_.begin()->second;
    if (bucket.accounts > 0) {
      ServeFirst(bucket);
      continue;
    }
    agenda_.erase(agenda_.begin());
    full_.erase(bucket.number);
    limits_.Erase(bucket);
  }
  for (const auto& [number, bucket] : std::exchange(full_, {})) Recall(*bucket);
  Send();
  server_.Dequeue();
  if (turns == kTurnsAtOnce) return server_.Later();
  if (agenda_.empty()) return timer_.Stop();
  timer_.Start(agenda_.begin()->first.first - horizon + kBatch, [this] { server_.Soon(); });
}

void Lender::ServeFirst(Bucket& bucket) {
  Account& account = *bucket.waiters.begin()->second;
  bucket.served = std::max(bucket.served, account.wait_key.first);
  LeaveQueue(account);
  Bucket* blocker = BlockerOf(account, &bucket);
  if (blocker == nullptr) {
    Grant(account, bucket);
    if (account.wanted == 0) return;
    blocker = BlockerOf(account, nullptr);
    return Wait(account, blocker != nullptr ? *blocker : bucket);
  }
  Unreserve(account);
  const bool reserves =
      ++account.moves > kMovesToJumpQueues && MayReserve(bucket, *blocker, account);
  if (reserves) {
    Reached<"room is kept for a job under two limits">();
    account.reserved = &bucket;
    bucket.reserved_for = &account;
    Plan(bucket);
  }
  Wait(account, *blocker, /*first=*/reserves);
}

bool Lender::MayReserve(const Bucket& bucket, const Bucket& blocker, const Account& account) const {
  // Nobody keeps room while it waits where room is kept, so no two wait for each other.
  if (bucket.reserved_for != nullptr || blocker.reserved_for != nullptr) return false;
  // A group that its own limit holds must not hold up the others.
  const auto is_of_group = [](const Bucket& each) {
    return each.limit.spec.scope_case() != v1::Limit::SCOPE_NOT_SET;
  };
  if (is_of_group(blocker) && !is_of_group(bucket)) return false;
  const RateTerms& rate = bucket.limit.rate;
  if (IsFull(blocker, account)) return !rate.exists();
  // What a rate cannot lend meanwhile is lost, so that must be less than a permit.
  return rate.exists() ? rate.interval >= blocker.limit.rate.interval
                       : NextOf(blocker) < Horizon() + kMaxReservation;
}

void Lender::Grant(Account& account, const Bucket& at) {
  Unreserve(account);
  account.moves = 0;
  // Under several rates, a run of permits would leave gaps in the faster that nobody could use.
  uint64_t most = account.rates > 1 ? 1 : account.wanted;
  for (const Bucket* bucket : account.buckets) {
    const LiveLimit& limit = bucket->limit;
    if (limit.spec.has_concurrency()) {
      const uint64_t taken = bucket->in_use + (bucket->reserved_for != nullptr ? 1 : 0);
      most = std::min(most, limit.spec.concurrency() - taken);
    }
    if (bucket->waiters.empty()) continue;
    const int64_t turn = bucket == &at && limit.rate.exists() ? kSlice / limit.rate.interval : 1;
    most = std::min<uint64_t>(most, std::max<int64_t>(turn, 1));
  }
  internal::GateNews& news = NewsFor(account);
  const absl::Duration earliest = Earliest(account);
  const absl::Duration horizon = Horizon();
  account.test_offset = limits_.TestOffset();
  uint32_t permits = account.rates == 0 ? most : 0;
  for (; permits < most; ++permits) {
    absl::Duration due = earliest;
    for (const Bucket* bucket : account.buckets) due = std::max(due, NextOf(*bucket));
    if (due > horizon) break;
    for (Bucket* bucket : account.buckets) {
      if (bucket->limit.rate.exists()) bucket->meter.Take(bucket->limit.rate, due);
    }
    AddTime(account, due);
  }
  news.set_permits(news.permits() + permits);
  account.wanted -= permits;
  AddHeld(account, permits);
  for (Bucket* bucket : account.buckets) {
    limits_.MarkChanged(*bucket);
    Plan(*bucket);
  }
}

// It evens out what the first waiter and each keeper hold. Where it cannot, they take turns.
void Lender::Recall(Bucket& bucket) {
  if (bucket.waiters.empty() || !IsCounted(bucket.limit)) return;
  const Account& waiter = *bucket.waiters.begin()->second;
  if (!IsFull(bucket, waiter)) return;
  for (Account* keeper : bucket.keepers) {
    const int64_t kept = int64_t{keeper->held} - keeper->recalled;
    const int64_t surplus = kept * waiter.weight - int64_t{waiter.held} * keeper->weight;
    if (surplus <= 0 || keeper == &waiter || keeper->recalled > 0) continue;
    const int64_t at_once =
        std::min({surplus / (keeper->weight + waiter.weight), kept - 1, int64_t{waiter.wanted}});
    Reached<"permits are recalled">();
    internal::GateNews& news = NewsFor(*keeper);
    at_once > 0 ? news.set_recalled(at_once) : news.set_recalled_later(1);
    keeper->recalled += std::max<int64_t>(at_once, 1);
  }
}

internal::GateNews& Lender::NewsFor(Account& account) {
  if (account.news == nullptr) {
    account.news = std::make_unique<internal::GateNews>();
    account.news->set_gate(account.gate);
    account.last_due_ns = 0;
    with_news_.insert(&account);
  }
  return *account.news;
}

void Lender::AddTime(Account& account, absl::Duration time) {
  const int64_t due_ns = absl::ToInt64Nanoseconds(time - limits_.TestOffset());
  account.news->add_due_ns(due_ns - std::exchange(account.last_due_ns, due_ns));
}

void Lender::Send() {
  limits_.Store();
  Dispatches dispatches;
  for (Account* account : std::exchange(with_news_, {})) {
    const Bucket* holder = account->waits_at;
    account->told_of = holder != nullptr ? &holder->limit : nullptr;
    if (holder != nullptr) account->news->set_held_by(holder->limit.spec.name());
    if (holder != nullptr && !IsFull(*holder, *account) && NextOf(*holder) > limits_.Now()) {
      AddTime(*account, NextOf(*holder));
    }
    const std::unique_ptr<internal::GateNews> news = std::move(account->news);
    if (account->census->session == 0) continue;
    internal::Dispatch& dispatch = dispatches[account->census->session];
    if (news->permits() > 0) {
      dispatch.set_made_ns(context_.NowNs());
      // One that has been replaced must lend nothing more.
      context_.committer.PassFence();
    }
    dispatch.add_gates()->Swap(news.get());
  }
  if (!dispatches.empty()) send_(std::move(dispatches));
}

}  // namespace gyre
