// The coordinator's part that lends permits to the gates of all kernels.
//
// An account waits in the queue of one bucket, the one that keeps it longest, and takes from all of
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

  // With null, it removes the limit. Every kernel must then take a census. Until it has, what
  // it held goes on counting toward the other limits.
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
    uint64_t generation = 0;
    Census* census = nullptr;
  };

  void ForgetUsers(LiveLimit& limit);
  void StartPublishing();
  void BeginCensus(const internal::Exchange& exchange);
  void EraseIfSuperseded(Census& census);
  void Take(Census& census, const internal::GateReport& report);
  Account& Open(Census& census, const internal::GateReport& report);
  void Close(Account& account);
  void AddHeld(Account& account, int64_t permits);

  // Until all partitions have been in a census since it was set, nobody knows what is running.
  bool IsCounted(const LiveLimit& limit) const { return limit.generation <= covered_generation_; }
  bool IsFull(const Bucket& bucket, const Account& account) const;
  // The bucket that would keep the account longest; null if it may have a permit now.
  Bucket* BlockerOf(const Account& account, const Bucket* at) const;
  void Wait(Account& account, Bucket& bucket, bool first = false);
  void LeaveQueue(Account& account);
  void StopWaiting(Account& account);
  void Unreserve(Account& account);
  // Puts the bucket in the agenda, or takes it out, as it now needs.
  void Plan(Bucket& bucket);

  void Serve();
  void ServeFirst(Bucket& bucket);
  bool MayReserve(const Bucket& bucket, const Bucket& blocker, const Account& account) const;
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
  uint64_t generation_ = 1;          // It grows with each change of a limit.
  uint64_t covered_generation_ = 0;  // The least of the covers'.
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
