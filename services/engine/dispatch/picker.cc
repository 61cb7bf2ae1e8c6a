#include "services/engine/dispatch/picker.h"

#include <algorithm>

#include "services/common/prefetch.h"

namespace gyre {
namespace {

constexpr size_t kMaxUncheckpointedBytes = size_t{80} << 20;
constexpr size_t kMaxOutboxBytes = size_t{64} << 20;

// Queues that are parked or jobs that fail, before others get a turn of the loop.
constexpr size_t kMaxPassedOver = 2048;
// Quick jobs start together, for about this much running time, which spares reads and commits.
constexpr double kTurnSeconds = 0.25;
// More could get permits faster than there are slots for them.
constexpr uint32_t kMaxNewGatesAsking = 256;
constexpr size_t kQueuesReadAhead = 128;

// For the three jobs after the first, each as far as the last call has made known.
void PrefetchBehindFirst(const JobQueue& queue) {
  auto next = queue.jobs.begin();
  if (++next == queue.jobs.end()) return;
  if (const LiveActor* actor = next->second->actor) Prefetch(actor->state.get());
  if (++next == queue.jobs.end()) return;
  PrefetchStart(next->second->spec().encoded());
  Prefetch(next->second->actor);
  if (++next != queue.jobs.end()) Prefetch(next->second);
}

// Whether the slots are all needed for gates that wait for an answer.
bool MustKeep(const Kind& kind, const Picker::Want& want) {
  return kind.limited &&
         kind.kept_slots + std::min(kind.new_gates_asking, 1U) >= want.kept + want.slots;
}

}  // namespace

bool Picker::HasRoom(Runnable& waiter) {
  return jobs_.cache().changed().HasRoom(Cache::kMaxChangedBytes, waiter) &&
         context_.committer.uncheckpointed().HasRoom(kMaxUncheckpointedBytes, waiter) &&
         outbox_.undelivered().HasRoom(kMaxOutboxBytes, waiter);
}

Picker::Pick Picker::Next(Kind& kind, const Want& want) {
  if (jobs_.ready().IsHeld(kind)) return {};
  if (kind.discovering > 0 || (kind.limited && gates_.counting())) return {.loading = true};
  size_t passed_over = 0;
  for (auto& [urgency, turns] : kind.turns) {
    std::array<bool, 2> allowed = {
        !turns.ready()[0].empty() && want.allowed(urgency),
        !turns.ready()[1].empty() && want.allowed(urgency + kWorkflowOffset)};
    while (GroupQueue* queue =
               turns.First(allowed, turns.ready_count() > 1 ? context_.NowNs() : 0, want.group)) {
      if (urgency == kIsolatedPriority && want.group.empty()) queue = &FirstToFit(*queue, want);
      if (const std::optional<Pick> pick = From(*queue, want)) {
        if (pick->job != nullptr || pick->loading || pick->keep) return *pick;
        allowed[queue->workflows] = false;
      } else if (++passed_over == kMaxPassedOver) {
        jobs_.ready().Wake(kind);
        return {.loading = true};
      }
    }
  }
  // Even a pull that does not wait, such as that of a worker which was emptied for an isolated job.
  return {.keep = MustKeep(kind, want)};
}

// A kernel is cleared for one job, whose queue goes to the back if it then waits for a permit.
GroupQueue& Picker::FirstToFit(GroupQueue& first, const Want& want) {
  for (const auto& [key, queue] : *first.order) {
    const LiveJob* job = jobs_.loader().FirstQueued(*queue);
    if (job != nullptr && want.fits(*job)) return *queue;
  }
  return first;
}

std::optional<Picker::Pick> Picker::From(GroupQueue& queue, const Want& want) {
  Group& group = *queue.group;
  Turns& turns = *group.turns;
  const Kind& kind = turns.kind();
  if (jobs_.ready().IsHeld(group)) return {};
  LiveJob* job = jobs_.loader().FirstQueued(queue);
  const bool has_company = turns.ready_count() > 1;
  if (has_company && (job == nullptr || ++turns_since_reading_ >= kQueuesReadAhead / 4)) {
    ReadAhead(queue);
  }
  if (job == nullptr) return Pick{.loading = true};
  if (lifecycle_.IsOverdue(*job)) {
    // Otherwise the alarms see to it, and that wakes the kind.
    if (!lifecycle_.CanFinish(*job)) return Pick{.loading = true};
    lifecycle_.FailOverdue(*job);
    return {};
  }
  if (turns.urgency() >= kSuspectPriority && !want.fits(*job)) return Pick();
  PrefetchBehindFirst(queue);
  if (job->actor != nullptr && !jobs_.loader().HasState(*job->actor)) return Pick{.loading = true};

  size_t turn = want.slots;
  if (has_company) {
    const double quick_jobs = std::min(kTurnSeconds / kind.run_time.seconds(), 1e6);
    turn = std::max<size_t>(std::min(static_cast<size_t>(quick_jobs), want.slots / 2), 1);
  }
  if (!kind.limited) return Pick{job, turn};
  Gate* gate = gates_.Of(group);
  if (gate != nullptr) turn = gates_.Available(*gate, turn);
  if (turn > 0 && gate != nullptr) return Pick{job, turn};
  if ((gate == nullptr || gate->starved) && MustKeep(kind, want)) return Pick{.keep = true};
  if (gate == nullptr) return Pick{job, turn};
  if (kind.new_gates_asking >= kMaxNewGatesAsking && !gate->holds()) return Pick{.keep = true};
  gates_.Park(queue, want.slots);
  return {};
}

void Picker::ReadAhead(const GroupQueue& first) {
  turns_since_reading_ = 0;
  auto next = first.order->begin();
  for (size_t count = 0; count < kQueuesReadAhead && next != first.order->end(); ++count, ++next) {
    jobs_.loader().FirstQueued(*next->second);
  }
}

LiveJob* Picker::NextInTurn(GroupQueue& queue) {
  if (queue.group->turns->urgency() >= kSuspectPriority) return nullptr;
  // One on disk can wait for the group's next turn.
  LiveJob* job = queue.FirstInMemory();
  if (job == nullptr || lifecycle_.IsOverdue(*job)) return nullptr;
  if (job->actor != nullptr && job->actor->state == nullptr) return nullptr;
  PrefetchBehindFirst(queue);
  return job;
}

void Picker::RecordWait(const LiveJob& job) {
  const uint64_t now_us = context_.CurrentTick();
  const uint64_t wait_us = now_us - std::min(now_us, job.progress().sort_key());
  for (size_t left = job.count(); left > 0; --left) {
    job.kind->stats->wait.Record(static_cast<int64_t>(wait_us) * 1000);
  }
}

}  // namespace gyre
