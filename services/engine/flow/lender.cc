// The lender's books: what kernels say that they hold and want. lender_grants.cc acts on them.
#include "services/engine/flow/lender.h"

#include <algorithm>
#include <utility>

#include "services/common/rare_path.h"

namespace gyre {
namespace {

constexpr absl::Duration kPublishEvery = absl::Milliseconds(250);
constexpr absl::Duration kMaxLead = absl::Milliseconds(500);

}  // namespace

Lender::Lender(Context& context, const FlowRows& rows, const Rules& rules,
               absl::AnyInvocable<void(Dispatches)> send)
    : context_(context),
      rules_(rules),
      send_(std::move(send)),
      limits_(context, rows),
      timer_(context.loop),
      publisher_(context.loop) {
  timer_.Unref();
  publisher_.Unref();
  limits_.ForEachBucket([this](Bucket& bucket) { Plan(bucket); });
  StartPublishing();
}

void Lender::SetLimit(const std::string& name, const v1::Limit* spec) {
  while (!by_session_.empty()) EndSession(by_session_.begin()->first);
  if (LiveLimit* old = limits_.Find(name)) ForgetUsers(*old);
  limits_.Set(name, spec);
  ++generation_;
  if (LiveLimit* limit = limits_.Find(name)) {
    limit->generation = generation_;
    for (auto& [group, bucket] : limit->buckets) Plan(bucket);
  }
  StartPublishing();
}

void Lender::ForgetUsers(LiveLimit& limit) {
  for (Census& census : censuses_) {
    for (auto& [gate, account] : census.accounts) {
      std::erase_if(account.buckets, [&](const Bucket* each) { return &each->limit == &limit; });
    }
  }
  limit.in_use = 0;
  for (auto& [group, bucket] : limit.buckets) {
    bucket.in_use = bucket.accounts = 0;
    full_.erase(bucket.number);
    if (const auto time = std::exchange(bucket.agenda_time, {}))
      agenda_.erase({*time, bucket.number});
  }
}

void Lender::StartPublishing() {
  limits_.Publish();
  if (limits_.empty()) return publisher_.Stop();
  publisher_.StartInterval(kPublishEvery, [this] { limits_.Publish(); });
}

void Lender::Take(const internal::Exchange& exchange, bool current) {
  if (exchange.tick() != 0) {
    EndSession(exchange.session());
    if (current) BeginCensus(exchange);
  }
  const auto found = by_session_.find(exchange.session());
  if (found == by_session_.end()) return;
  Census& census = *found->second;
  census.lead = std::clamp(absl::Nanoseconds(exchange.lead_ns()), absl::ZeroDuration(), kMaxLead);
  lead_ = absl::ZeroDuration();
  for (const auto& [session, each] : by_session_) lead_ = std::max(lead_, each->lead);
  for (const internal::GateReport& report : exchange.gates()) Take(census, report);
  EraseIfSuperseded(census);
}

void Lender::BeginCensus(const internal::Exchange& exchange) {
  Census& census = censuses_.emplace_back();
  census.session = exchange.session();
  by_session_[census.session] = &census;
  for (const Partition partition : exchange.partitions()) {
    Cover& cover = covers_[partition % kPartitionCount];
    // It may have been on its way since before another kernel took the partition.
    if (cover.tick >= exchange.tick()) {
      Reached<"a census comes after a later one">();
      continue;
    }
    ++census.partitions;
    if (Census* earlier = std::exchange(cover, {exchange.tick(), generation_, &census}).census) {
      --earlier->partitions;
      EraseIfSuperseded(*earlier);
    }
  }
  const uint64_t covered = std::ranges::min(covers_, {}, &Cover::generation).generation;
  if (std::exchange(covered_generation_, covered) == covered) return;
  limits_.ForEachBucket([this](Bucket& bucket) {
    if (!bucket.waiters.empty()) Plan(bucket);
  });
}

void Lender::EndSession(uint64_t session) {
  const auto ended = by_session_.extract(session);
  if (!ended) return;
  Census& census = *ended.mapped();
  census.session = 0;
  for (auto& [gate, account] : census.accounts) {
    StopWaiting(account);
    account.wanted = 0;
    for (Bucket* bucket : account.buckets) bucket->keepers.erase(&account);
  }
}

void Lender::EraseIfSuperseded(Census& census) {
  if (census.partitions > 0) return;
  by_session_.erase(census.session);
  if (!census.accounts.empty()) Reached<"a superseded census's permits are freed">();
  for (auto& [gate, account] : census.accounts) Close(account);
  censuses_.remove_if([&census](const Census& each) { return &each == &census; });
}

void Lender::Take(Census& census, const internal::GateReport& report) {
  const auto known = census.accounts.find(report.gate());
  Account& account = known != census.accounts.end() ? known->second : Open(census, report);
  AddHeld(account, int64_t{report.running()} - std::min(report.returned(), account.held));
  account.recalled += report.running();
  account.recalled -= std::min(account.recalled, report.returned());
  if (report.unused() > 0) {
    Reached<"unused permits are refunded">();
    for (Bucket* bucket : account.buckets) {
      bucket->meter.Refund(bucket->limit.rate, report.unused(),
                           absl::Nanoseconds(report.unused_due_ns()) + account.test_offset,
                           limits_.Now());
      limits_.MarkChanged(*bucket);
      Plan(*bucket);
    }
  }
  if (report.closed()) {
    Close(account);
    census.accounts.erase(report.gate());
    return;
  }
  if (report.satisfied()) account.wanted = 0;
  if (account.wanted == 0) {
    StopWaiting(account);
    account.moves = 0;
    account.told_of = nullptr;
  }
  account.wanted += report.wanted();
  if (account.wanted == 0 || account.buckets.empty()) return;
  if (account.group.has_value()) account.weight = rules_.WeightOf(*account.group);
  if (account.waits_at == nullptr) {
    Bucket* blocker = BlockerOf(account, nullptr);
    Wait(account, blocker != nullptr ? *blocker : *account.buckets.front());
  } else if (report.returned() > 0) {
    Wait(account, *account.waits_at);
  }
}

Account& Lender::Open(Census& census, const internal::GateReport& report) {
  Account& account = census.accounts[report.gate()];
  account.census = &census;
  account.gate = report.gate();
  account.number = ++numbers_;
  if (report.has_group()) account.group = report.group();
  account.buckets = limits_.BucketsFor(report.kind(), account.group);
  for (Bucket* bucket : account.buckets) {
    ++bucket->accounts;
    account.rates += bucket->limit.rate.exists() ? 1 : 0;
    account.has_concurrency |= bucket->limit.spec.has_concurrency();
    Plan(*bucket);
  }
  return account;
}

void Lender::Close(Account& account) {
  StopWaiting(account);
  AddHeld(account, -int64_t{account.held});
  with_news_.erase(&account);
  for (Bucket* bucket : account.buckets) {
    --bucket->accounts;
    Plan(*bucket);
  }
}

void Lender::AddHeld(Account& account, int64_t permits) {
  if (permits == 0 || !account.has_concurrency) return;
  account.held += permits;
  for (Bucket* bucket : account.buckets) {
    if (!bucket->limit.spec.has_concurrency()) continue;
    bucket->in_use += permits;
    bucket->limit.in_use += permits;
    if (account.held == 0) bucket->keepers.erase(&account);
    if (permits > 0 && account.rates == 0) bucket->keepers.insert(&account);
    Plan(*bucket);
  }
}

}  // namespace gyre
