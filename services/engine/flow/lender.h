// The coordinator's part that lends permits to the gates of all kernels.
//
// An account waits in the line of one bucket, the one that keeps it longest, and takes from all of
// its buckets at once. A rate's permits are made a little ahead, in the order in which they are
// due. A concurrency's stay with a kernel from job to job, until it has no use for them or they are
// recalled for another.
#pragma once

#include <array>
#include <list>
#include <string>
#include <tuple>
#include <vector>

#include "services/engine/flow/limit_table.h"

namespace gyre {

class Lender {
 public:
  // By session.
  using Dispatches = std::map<uint64_t, internal::Dispatch>;

  // `send` must hold its dispatches until the open commit is durable.
  Lender(Context& context, const FlowRows& rows, const Rules& rules,
         absl::AnyInvocable<void(Dispatches)> send);

  // With null, it removes the limit. Every kernel must then take a census.
  void SetLimit(const std::string& name, const v1::Limit* spec);
  // `current` is whether its kernel had all of the limits.
  void Take(const internal::Exchange& exchange, bool current);
  void EndSession(uint64_t session);
  // Has it look at the clock again.
  void Wake() { server_.Soon(); }

  LimitTable& limits() { return limits_; }

 private:
  struct Cover {
    uint64_t tick = 0;
    Census* census = nullptr;
  };

  // No account is open.
  void ForgetUsers();
  void BeginCensus(const internal::Exchange& exchange);
  void EraseIfSuperseded(Census& census);
  void Take(Census& census, const internal::GateReport& report);
  Account& Open(Census& census, const internal::GateReport& report);
  void Close(Account& account);
  void AddHeld(Account& account, int64_t permits);

  bool IsFull(const Bucket& bucket, const Account& account) const;
  // The bucket that would keep the account longest; null if it may have a permit now.
  Bucket* BlockerOf(const Account& account, const Bucket* at) const;
  void Wait(Account& account, Bucket& bucket, bool first = false);
  void LeaveLine(Account& account);
  void StopWaiting(Account& account);
  void Unreserve(Account& account);
  // Puts the bucket in the agenda, or takes it out, as it now needs.
  void Plan(Bucket& bucket);

  void Serve();
  void ServeFirst(Bucket& bucket);
  void Grant(Account& account, const Bucket& at);
  void Recall(Bucket& bucket);
  internal::GateNews& NewsFor(Account& account);
  void AddTime(Account& account, absl::Duration time);
  void Send();
  absl::Duration Earliest(const Account& account) const;
  absl::Duration Horizon() const;

  Context& context_;
  const Rules& rules_;
  absl::AnyInvocable<void(Dispatches)> send_;
  LimitTable limits_;
  std::list<Census> censuses_;
  std::map<uint64_t, Census*> by_session_;
  std::array<Cover, kPartitionCount> covers_;
  // Until all partitions have been in a census, nobody knows what is running.
  size_t covered_ = 0;
  uint64_t numbers_ = 0;
  absl::Duration lead_;  // The longest of the kernels'.
  // When each bucket has room for its first waiter, or can be forgotten.
  absl::btree_map<std::pair<absl::Duration, uint64_t>, Bucket*> agenda_;
  absl::btree_map<uint64_t, Bucket*> full_;  // Those that may have permits to recall.
  absl::btree_set<Account*, ByNumber> with_news_;
  Timer timer_;
  Timer publisher_;
  Part server_{context_.engine, [this] { Serve(); }};
};

}  // namespace gyre
