#include "services/engine/dispatch/supply.h"

#include "services/blame/blame.h"

namespace gyre {

Supply::Supply(Kind& kind, const Appetite& appetite, int64_t now_ns) {
  const auto& [workflows, group] = appetite;
  for (auto& [urgency, turns] : kind.turns) {
    const GroupQueue* first = turns.First({true, workflows}, now_ns, group);
    if (first == nullptr) continue;
    if (urgency == kIsolatedPriority) {
      news_.isolated = true;
    } else if (urgency == kSuspectPriority) {
      for (const bool of_workflows : {false, true}) {
        const GroupQueue* queue =
            turns.First({!of_workflows, of_workflows && workflows}, now_ns, group);
        if (queue != nullptr) AddSuspect(*queue);
      }
    } else if (news_.jobs) {
      news_.has_less_urgent = true;
    } else {
      news_.jobs = true;
      news_.priority = urgency;
      news_.grouped = turns.groups().size() > 1;
      // One that was found on disk may prove to have no job in this kernel's partitions.
      const GroupQueue& front = group.empty() ? *first->order->begin()->second : *first;
      news_.has_newcomer = !front.group->had_turn && !front.jobs.empty();
      service_ = turns.ChargeAt(*first->group, now_ns);
    }
  }
  // Or the slots that are kept for them would be recalled.
  if (kind.kept_slots > 0 || kind.discovering > 0) news_.jobs = true;
}

void Supply::AddSuspect(const JobQueue& queue) {
  // The least share draws a pull, which has the first suspect read.
  const LiveJob* first = queue.FirstInMemory();
  const uint32_t share = first != nullptr ? ShareOf(first->progress()) : 1;
  if (news_.share == 0 || share < news_.share) news_.share = share;
}

void Supply::WriteTo(internal::Reply& reply) const {
  internal::Supply& supply = *reply.mutable_supply();
  supply.set_jobs(news_.jobs);
  supply.set_share(news_.share);
  supply.set_isolated(news_.isolated);
  supply.set_priority(news_.priority);
  supply.set_has_less_urgent(news_.has_less_urgent);
  supply.set_grouped(news_.grouped);
  supply.set_has_newcomer(news_.has_newcomer);
  supply.set_service_us(static_cast<int64_t>(service_ * 1e6));
}

}  // namespace gyre
