#include "services/engine/dispatch/survey.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

constexpr absl::Duration kRoundEvery = absl::Seconds(1);
// Rounds are rarer where they would otherwise take over 1% of the time.
constexpr absl::Duration kRestPerGroup = absl::Microseconds(40);
constexpr size_t kGroupsPerTurn = 2048;

}  // namespace

Survey::Survey(Context& context, WorkingSet& jobs, Gates& gates)
    : context_(context), jobs_(jobs), gates_(gates), timer_(context.loop) {
  timer_.Unref();
}

void Survey::Update(Kind& kind) {
  Findings findings;
  if (kind.grouped && kind.stats->queued.Get() > 0) return;
  for (auto turns = kind.turns.begin(); !kind.grouped && turns != kind.turns.end(); ++turns) {
    Group& group = turns->second.Named("");
    for (GroupQueue& queue : group.queues) {
      // The bound on what is on disk is exact, except after an adoption or once jobs have left. The
      // kind gets another turn when the queue has been read.
      if (queue.First().order == 0 || queue.left > 0) jobs_.loader().FirstQueued(queue);
      if (queue.First().order == 0) return;
    }
    Look(group, findings);
  }
  Publish(kind, findings);
}

void Survey::Look(Group& group, Findings& findings) {
  if (!group.has_jobs()) return;
  Kind& kind = group.turns->kind();
  if (jobs_.ready().IsHeld(kind) || jobs_.ready().IsHeld(group)) {
    findings.paused = findings.paused || !jobs_.rules().HoldOf(kind.name, group.name)->has_until();
    return;
  }
  if (group.gate != nullptr && group.gate->holds()) return;
  for (GroupQueue& queue : group.queues) {
    if (queue.First().order == 0) jobs_.loader().FirstQueued(queue);
    if (queue.First().order == 0) continue;
    findings.oldest_tick = std::min(findings.oldest_tick, queue.First().order);
  }
}

void Survey::Publish(Kind& kind, const Findings& findings) {
  KindStats& stats = *kind.stats;
  const bool has_queued = stats.queued.Get() > 0;
  if (!findings.paused || !has_queued) {
    stats.paused_since_ns.Set(0);
  } else if (stats.paused_since_ns.Get() == 0) {
    stats.paused_since_ns.Set(context_.NowNs());
  }
  if (findings.oldest_tick == UINT64_MAX || !has_queued) return stats.oldest_queued_ns.Set(0);
  const uint64_t now_us = context_.CurrentTick();
  const auto age_us = static_cast<int64_t>(now_us - std::min(now_us, findings.oldest_tick));
  stats.oldest_queued_ns.Set(context_.NowNs() - age_us * 1000);
}

void Survey::Add(Kind& kind) {
  ++kind.references;
  waiting_.push_back(&kind);
  if (!timer_.active() && round_.empty()) Rest();
}

void Survey::Rest() {
  timer_.Start(std::max(kRoundEvery, kRestPerGroup * std::exchange(looked_at_, 0)), [this] {
    round_.swap(waiting_);
    part_.Later();
  });
}

void Survey::Continue() {
  const Context::Instant instant(context_);
  Kind& kind = *round_.front();
  if (!findings_.has_value()) {
    findings_.emplace();
    for (auto& [urgency, turns] : kind.turns) {
      for (auto& [name, group] : turns.groups()) groups_.push_back(&group);
    }
    looked_at_ += std::ssize(groups_);
  }
  for (size_t count = 0; count < kGroupsPerTurn && !groups_.empty(); ++count, groups_.pop_back()) {
    Group& group = *groups_.back();
    Look(group, *findings_);
    if (!group.turns->IsIdle(group, context_.NowNs())) continue;
    gates_.Release(group);
    group.turns->groups().erase(std::string(group.name));
  }
  if (groups_.empty()) Finish(kind);
  if (!round_.empty()) part_.Later();
}

void Survey::Finish(Kind& kind) {
  Publish(kind, *std::exchange(findings_, {}));
  groups_ = {};
  kind.grouped = std::ranges::any_of(
      kind.turns, [](const auto& each) { return each.second.groups().size() > 1; });
  --kind.references;
  if (kind.grouped) Add(kind);
  round_.pop_front();
  if (round_.empty() && !waiting_.empty()) Rest();
}

}  // namespace gyre
