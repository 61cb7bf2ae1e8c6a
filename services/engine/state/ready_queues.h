// Keeps each kind's queues of ready jobs in their turns, and out of them while they are paused or
// snoozed.
#pragma once

#include <set>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "services/engine/state/kind_table.h"
#include "services/engine/state/rules.h"

namespace gyre {

class ReadyQueues {
 public:
  struct Observer {
    // Its queued jobs have changed, or something that one of them lacked has been read.
    absl::AnyInvocable<void(Kind&)> on_queued;
    // The kind has a group other than that of the jobs without one.
    absl::AnyInvocable<void(Kind&)> on_grouped;
    // These two are for a group that has a gate. One of its queues no longer waits for a turn.
    absl::AnyInvocable<void(Gate&)> on_left;
    absl::AnyInvocable<void(Gate&, size_t jobs)> on_ended;
  };

  ReadyQueues(Context& context, KindTable& kinds, Rules& rules, const PartitionSet& active,
              Observer observer)
      : context_(context),
        kinds_(kinds),
        rules_(rules),
        active_(active),
        observer_(std::move(observer)) {}

  // `priority` is as in store/queues.h.
  GroupQueue& QueueOf(Kind& kind, int priority, std::string_view group);
  // It may have become empty, or ceased to be, or its first job may have been read.
  void OnChanged(GroupQueue& queue);
  void Wake(Kind& kind) { observer_.on_queued(kind); }
  // Finds the groups that have jobs of this priority on disk. Until it has found some, none of the
  // kind's jobs starts, since a less urgent one would be taken for the next.
  void Discover(Kind& kind, int priority);

  // These two bring what they are given up to date with the rules.
  bool IsHeld(Kind& kind) {
    if (kind.rules_seen != rules_.generation()) Follow(kind);
    return kind.held;
  }
  bool IsHeld(Group& group) {
    if (group.rules_seen != rules_.generation()) Follow(group);
    return group.held;
  }
  // A pause or a snooze of these jobs has begun or ended.
  void OnHold(const v1::Selection& selection);

  void OnStarted(Group& group, size_t jobs) {
    group.turns->OnStarted(group, jobs, context_.NowNs());
  }
  void OnEnded(Group& group, size_t jobs) {
    group.turns->OnEnded(group, jobs, context_.NowNs());
    if (group.gate != nullptr) observer_.on_ended(*group.gate, jobs);
  }

 private:
  void Follow(Kind& kind);
  void Follow(Group& group);
  void Place(GroupQueue& queue);
  void Discover(Kind& kind, int priority, GroupsLookup lookup, bool has_found);

  Context& context_;
  KindTable& kinds_;
  Rules& rules_;
  const PartitionSet& active_;
  Observer observer_;
  // By kind and priority, those that are to be looked for. A claim brings many partitions at once.
  std::set<std::pair<Kind*, int>> undiscovered_;
};

}  // namespace gyre
