// Which group's turn it is, among the jobs of one kind and urgency.
//
// Each group is charged for the time that its jobs run, divided by its weight, and the one that has
// been charged least goes next. A start also costs a deposit, which its end gives back. Otherwise a
// group would take every free slot before the first of its slow jobs had cost anything. A group
// earns no credit while it has no work, and owes nothing for time that no other wanted.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/node_hash_map.h"
#include "services/engine/state/job_queue.h"

namespace gyre {

struct Gate;
struct Group;
struct GroupQueue;
struct Kind;
class Turns;

// The least goes first.
struct TurnKey {
  auto operator<=>(const TurnKey&) const = default;

  int negated_urgency = 0;
  bool had_turn = false;
  double charge = 0;
  uint64_t sequence = 0;
};

using TurnOrder = absl::btree_map<TurnKey, GroupQueue*>;

// For plain jobs, and for those that need a worker which knows workflows.
using TurnOrders = std::array<TurnOrder, 2>;

// One that has jobs stands in an order: that of its Turns if it is ready, or that of the gate where
// it is parked. Only a pause or a snooze keeps it out of both.
struct GroupQueue : JobQueue {
  Group* group = nullptr;
  bool workflows = false;
  TurnOrder* order = nullptr;
  TurnKey key;
};

// One group's queued and running jobs of one kind and urgency.
struct Group {
  bool has_jobs() const { return !queues[0].empty() || !queues[1].empty(); }

  Turns* turns = nullptr;
  std::string_view name;
  std::array<GroupQueue, 2> queues;  // Indexed like TurnOrders.
  uint32_t running = 0;
  uint32_t weight = 1;
  // Seconds of running time over its weight, as of `charged_ns`.
  double service = 0;
  int64_t charged_ns = 0;
  double deposit = 0;  // Seconds.
  bool had_turn = false;

  // What the rules said of it, as of their generation `rules_seen`.
  bool held = false;
  uint64_t rules_seen = 0;
  // Null unless limits apply to it and have been looked at. See flow/gates.h.
  Gate* gate = nullptr;
  bool has_concurrency = false;  // As its gate, for the folders that cannot see into one.
};

// How long a kind's jobs have lately taken. Those that are still running count too.
class RunTime {
 public:
  double seconds() const { return seconds_ / jobs_; }
  void AddTime(double seconds) { seconds_ += seconds; }
  void AddJobs(size_t jobs) {
    jobs_ += static_cast<double>(jobs);
    if (jobs_ <= kJobsRemembered) return;
    seconds_ *= kJobsRemembered / jobs_;
    jobs_ = kJobsRemembered;
  }

 private:
  static constexpr double kJobsRemembered = 8192;

  double seconds_ = 1;
  double jobs_ = 1;
};

// Times are by the loop's clock.
class Turns {
 public:
  using Groups = absl::node_hash_map<std::string, Group>;

  Turns(Kind& kind, RunTime& run_time, int urgency);
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;

  Kind& kind() const { return kind_; }
  int urgency() const { return urgency_; }
  // The one for jobs without a group is always there.
  Groups& groups() { return groups_; }
  const Groups& groups() const { return groups_; }
  Group& Named(std::string_view name) { return name.empty() ? ungrouped_ : Add(name); }
  Group* Find(std::string_view name);
  // Whether the group has nothing that is worth remembering, in which case it may be erased.
  bool IsIdle(const Group& group, int64_t now_ns) const;

  const TurnOrders& ready() const { return ready_; }
  bool IsReady(const GroupQueue& queue) const { return queue.order == &ready_[queue.workflows]; }
  size_t ready_count() const { return ready_[0].size() + ready_[1].size(); }
  // The ready queue whose turn it is, among those that are allowed; null if there is none.
  GroupQueue* First(std::array<bool, 2> allowed, int64_t now_ns);
  // The same for a worker whose token is for one group, or for any if `only` is empty.
  GroupQueue* First(std::array<bool, 2> allowed, int64_t now_ns, std::string_view only) {
    return only.empty() ? First(allowed, now_ns) : FirstOf(only, allowed);
  }
  // The same in one order, which is not empty, and without a look at the time.
  GroupQueue& FirstIn(const TurnOrder& order) const;
  // What the group would have been charged by then.
  double ChargeAt(const Group& group, int64_t now_ns) const;

  // Makes it ready. It has jobs, and is parked or in no order.
  void Enter(GroupQueue& queue, int64_t now_ns);
  // It is ready.
  void Park(GroupQueue& queue, TurnOrders& gate);
  // It is in an order.
  void Leave(GroupQueue& queue);

  void OnStarted(Group& group, size_t jobs, int64_t now_ns);
  void OnEnded(Group& group, size_t jobs, int64_t now_ns);

 private:
  Group& Add(std::string_view name);
  GroupQueue* FirstOf(std::string_view name, std::array<bool, 2> allowed);
  void Charge(Group& group, int64_t now_ns);
  void Reorder(Group& group);
  void Remove(GroupQueue& queue);
  void Put(GroupQueue& queue, TurnOrder& order);

  Kind& kind_;
  RunTime& run_time_;
  const int urgency_;
  Groups groups_;
  Group& ungrouped_;
  TurnOrders ready_;
  size_t waiting_ = 0;      // Queues that are ready or parked.
  size_t new_waiting_ = 0;  // Those of them whose keys say that they have had no turn.
  // The service of the groups whose turn it is, at which others join.
  double front_ = 0;
  // When a queue last began to wait while no other did, and the front then.
  int64_t since_ns_ = 0;
  double front_since_ = 0;
  uint64_t sequence_ = 0;
  uint32_t first_turns_in_a_row_ = 0;  // With more to come.
};

}  // namespace gyre
