// Where this kernel's limited jobs wait for permits.
//
// A gate stands for the jobs of one kind that the same limits count together. A permit lets one of
// them start, under all of those limits at once, so no job holds one limit while it waits for
// another. A queue whose gate has no permit is parked there, out of the other groups' way.
//
// Nothing here is stored. What is in use is counted afresh from the running jobs, in a census,
// whenever the limits, the coordinator or the kernel's partitions change.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "services/engine/flow/coordinator_clock.h"
#include "services/engine/state/working_set.h"

namespace gyre {

// Its link is among those with something to report.
struct Gate : internal::Link {
  // The first two are by this kernel's clock.
  struct Permit {
    int64_t from_ns;
    int64_t until_ns;
    int64_t due_ns;
  };

  // Whether a slot is kept for it, until it has an answer.
  enum class Asking : uint8_t { kNo, kNew, kStarved };

  size_t stock() const { return permits.size() - first_permit; }
  bool has_parked() const { return !parked[0].empty() || !parked[1].empty(); }
  // Whether its jobs wait for permits, and not for slots.
  bool holds() const { return has_parked() || (asked > 0 && !held_by.empty()); }

  uint64_t id = 0;
  Kind* kind = nullptr;
  std::optional<std::string> group;
  bool has_rate = false;
  bool has_concurrency = false;
  int32_t life_ns = 0;  // Of a permit.
  uint32_t groups = 0;  // That point to it.
  uint32_t running = 0;

  TurnOrders parked;
  std::vector<Permit> permits;  // In order, from `first_permit` on.
  size_t first_permit = 0;
  int64_t alarm_ns = 0;  // 0 for none.

  // How many permits it tries to have, counting those that it has asked for.
  uint32_t target = 0;
  uint32_t asked = 0;
  bool used_since_asking = false;
  // Its last permits were void before a slot was free.
  bool starved = false;
  // Its group has run out of jobs, so it gives back what another kernel may need.
  bool emptied = false;
  Asking asking = Asking::kNo;
  uint32_t kept_slots = 0;  // While it is starved and asking.
  int64_t asking_until_ns = 0;

  // As in the GateNews of lending.proto.
  uint32_t recalled = 0;
  uint32_t recalled_later = 0;
  int64_t turn_began_ns = 0;
  std::string held_by;
  int64_t next_ns = 0;  // If a rate holds it: when that has room again.

  // What the coordinator has yet to hear, as in a GateReport.
  struct Report {
    uint32_t returned = 0;
    uint32_t unused = 0;
    int64_t unused_due_ns = 0;
    uint32_t wanted = 0;
    bool satisfied = false;
  } report;
  bool introduced = false;
};

class Gates {
 public:
  // `on_report` is called when there is more to tell the coordinator.
  Gates(Context& context, WorkingSet& jobs, Callback on_report);

  // For the picker. Until a census is done, no limited job may start.
  bool counting() const { return counting_; }
  // Null if no limit matches the group's jobs.
  Gate* Of(Group& group);
  // How many of its jobs may start now.
  size_t Available(Gate& gate, size_t wanted);
  // The queue's turn has come, with this many slots free, and its gate has no permit for it.
  void Park(GroupQueue& queue, size_t slots);
  // Jobs of the queue have just started, no more than were available.
  void OnStarted(GroupQueue& queue, size_t jobs);

  // As in a ReadyQueues::Observer.
  void OnLeft(Gate& gate);
  void OnEnded(Gate& gate, size_t jobs);
  // The group is about to be erased.
  void Release(Group& group);

  // Voids all permits. A census follows soon.
  void Recount();
  // Adds what there is to tell, and returns whether the commit must be durable first.
  bool Report(internal::Exchange& exchange);
  bool has_report() const { return !counting_ && (census_due_ || !reporting_.empty()); }
  // Whether the next report is a census.
  bool census_due() const { return census_due_; }
  void Take(const internal::GateNews& news, const CoordinatorClock& clock);

 private:
  static Gate::Permit PermitForNow(int64_t now_ns);
  void Count();
  // `leaving` of the queue's jobs have had their permits.
  void Ask(Gate& gate, const GroupQueue& queue, size_t leaving);
  void SetAsking(Gate& gate, Gate::Asking asking);
  void Satisfy(Gate& gate);
  // Takes the first permits out of its stock, unused.
  void GiveBack(Gate& gate, size_t permits);
  void Return(Gate& gate, size_t permits);
  void Unpark(Gate& gate, size_t queues);
  // Acts on the time, and sets its alarm.
  void Review(Gate& gate);
  void SetAlarm(Gate& gate);
  void OnAlarm();
  void MarkToReport(Gate& gate);

  Context& context_;
  WorkingSet& jobs_;
  Callback on_report_;
  uint64_t last_id_ = 0;
  internal::List<Gate> reporting_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Gate>> gates_;
  absl::flat_hash_map<std::pair<const Kind*, std::optional<std::string>>, Gate*> by_name_;
  bool counting_ = false;
  bool census_due_ = false;
  // When the oldest start under a rate that is not on disk was made; 0 if there is none.
  int64_t unflushed_since_ns_ = 0;
  absl::btree_set<std::pair<int64_t, uint64_t>> alarms_;  // With the gates' ids.
  Timer timer_;
  Part counter_{context_.engine, [this] { Count(); }};
};

}  // namespace gyre
