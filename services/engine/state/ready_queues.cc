#include "services/engine/state/ready_queues.h"

#include <algorithm>
#include <utility>

namespace gyre {

GroupQueue& ReadyQueues::QueueOf(Kind& kind, int priority, std::string_view group) {
  const int urgency = UrgencyOf(priority);
  Turns& turns = kind.turns.try_emplace(urgency, kind, kind.run_time, urgency).first->second;
  if (!group.empty() && !std::exchange(kind.grouped, true)) observer_.on_grouped(kind);
  return turns.Named(group).queues[IsWorkflowQueue(priority) ? 1 : 0];
}

void ReadyQueues::OnChanged(GroupQueue& queue) {
  if (queue.empty() != (queue.order == nullptr)) {
    IsHeld(*queue.group);
    Place(queue);
  }
  Wake(queue.group->turns->kind());
}

void ReadyQueues::Place(GroupQueue& queue) {
  Group& group = *queue.group;
  const bool waits = !queue.empty() && !group.held;
  if (waits == (queue.order != nullptr)) return;
  if (waits) return group.turns->Enter(queue, context_.NowNs());
  group.turns->Leave(queue);
  if (group.gate != nullptr) observer_.on_left(*group.gate);
}

void ReadyQueues::Follow(Kind& kind) {
  kind.rules_seen = rules_.generation();
  kind.held = rules_.HoldOf(kind.name, {}) != nullptr;
  kind.limited = rules_.limits().Covers(kind.name);
}

void ReadyQueues::Follow(Group& group) {
  group.rules_seen = rules_.generation();
  group.weight = rules_.WeightOf(group.name);
  // A hold of the whole kind is not noted in its groups, of which there may be very many.
  group.held = rules_.HoldOf(group.turns->kind().name, group.name, /*or_wider=*/false) != nullptr;
  for (GroupQueue& queue : group.queues) Place(queue);
}

void ReadyQueues::OnHold(const v1::Selection& selection) {
  const auto visit = [&](Kind& kind) {
    bool concerned = !selection.has_group();
    for (auto& [urgency, turns] : kind.turns) {
      Group* group = selection.has_group() ? turns.Find(selection.group()) : nullptr;
      if (group != nullptr) Follow(*group);
      concerned |= group != nullptr;
    }
    if (concerned) Wake(kind);
  };
  if (selection.kind().empty()) return kinds_.ForEach(visit);
  if (kinds_.Knows(selection.kind())) visit(kinds_.Named(selection.kind()));
}

void ReadyQueues::Discover(Kind& kind, int priority) {
  if (!undiscovered_.emplace(&kind, priority).second) return;
  // Once for the single jobs, and once for the runs.
  kind.references += 2;
  kind.discovering += 2;
  context_.engine.mailbox().Post([this, &kind, priority] {
    undiscovered_.erase({&kind, priority});
    const std::string prefix = GroupsPrefix(kind.name, priority);
    Discover(kind, priority, {prefix, "", active_}, /*has_found=*/false);
    Discover(kind, priority, {RunQueue(prefix), "", active_}, /*has_found=*/false);
  });
}

void ReadyQueues::Discover(Kind& kind, int priority, GroupsLookup lookup, bool has_found) {
  auto then = [this, &kind, priority, lookup, has_found](absl::StatusOr<Found> found) mutable {
    if (!found.ok()) return context_.store.Fail(found.status());
    for (const auto& [group, first] : found->groups) {
      GroupQueue& queue = QueueOf(kind, priority, group);
      queue.floor = std::min(queue.floor, first);
      OnChanged(queue);
    }
    const bool finds = !found->groups.empty() || !found->next_group.has_value();
    if (finds && !has_found) --kind.discovering;
    Wake(kind);
    if (!found->next_group.has_value()) {
      --kind.references;
      return;
    }
    lookup.from = *std::move(found->next_group);
    Discover(kind, priority, std::move(lookup), has_found || finds);
  };
  context_.store.Find(std::move(lookup), std::move(then));
}

}  // namespace gyre
