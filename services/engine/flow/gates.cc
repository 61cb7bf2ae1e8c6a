#include "services/engine/flow/gates.h"

#include <algorithm>

#include "services/common/rare_path.h"

namespace gyre {
namespace {

constexpr uint32_t kMaxTarget = 8192;
// For how long a slot is kept for a gate that has asked.
constexpr int64_t kKeepSlotNs = 60'000'000;
// How long a permit that other kernels wait for is used again, if it is this kernel's last.
constexpr int64_t kTurnNs = 200'000'000;
// Leases reach their workers after a flush. Those that gathered behind a slow one would arrive
// together, however evenly they had been made.
constexpr int64_t kMaxUnflushedNs = 100'000'000;
constexpr size_t kAlarmsPerTurn = 2048;

// A rate's permit that finds no job is lost to all kernels, so this never counts another gate's
// jobs. It stops at `most`, which it also gives if some are on disk.
size_t CountJobs(const Gate& gate, const GroupQueue& queue, size_t most) {
  if (!gate.kind->grouped) return std::min<size_t>(gate.kind->stats->queued.Get(), most);
  if (queue.Unknown() != kEndOfQueue) return most;
  // Each other queue that is parked has at least one.
  size_t jobs = gate.parked[0].size() + gate.parked[1].size();
  if (queue.order == &gate.parked[queue.workflows]) --jobs;
  for (auto job = queue.jobs.begin(); job != queue.jobs.end() && jobs < most; ++job) {
    jobs += job->second->count();
  }
  return std::min(jobs, most);
}

void DropPermits(Gate& gate, size_t permits) {
  gate.first_permit += permits;
  if (gate.first_permit < gate.stock()) return;
  gate.permits.erase(gate.permits.begin(),
                     gate.permits.begin() + static_cast<ptrdiff_t>(gate.first_permit));
  gate.first_permit = 0;
  // There may be very many such gates.
  if (gate.permits.empty() && gate.has_rate && gate.group.has_value()) gate.permits.shrink_to_fit();
}

}  // namespace

Gate::Permit Gates::PermitForNow(int64_t now_ns) {
  return {now_ns, now_ns + absl::ToInt64Nanoseconds(kPermitLife), 0};
}

Gates::Gates(Context& context, WorkingSet& jobs, Callback on_report)
    : context_(context), jobs_(jobs), on_report_(std::move(on_report)), timer_(context.loop) {
  timer_.Unref();
}

Gate* Gates::Of(Group& group) {
  if (group.gate != nullptr) return group.gate;
  Kind& kind = group.turns->kind();
  const LimitIndex& index = jobs_.rules().limits();
  std::optional<std::string> name;
  if (index.TellsApart(kind.name, group.name)) name.emplace(group.name);
  const auto known = by_name_.find({&kind, name});
  if (known != by_name_.end()) {
    group.gate = known->second;
  } else {
    const LimitIndex::Limits limits = index.Matching(kind.name, name);
    if (limits.empty()) return nullptr;
    Gate& gate = *(gates_[++last_id_] = std::make_unique<Gate>());
    gate.id = last_id_;
    gate.kind = &kind;
    ++kind.references;
    gate.group = name;
    gate.has_rate = std::ranges::any_of(limits, &v1::Limit::has_rate);
    gate.has_concurrency = std::ranges::any_of(limits, &v1::Limit::has_concurrency);
    absl::Duration life = kMaxPermitLife;
    for (const v1::Limit* limit : limits) {
      // One that waits for a slot must not keep others from running for long.
      life = std::min(life, limit->has_concurrency() ? kPermitLife : RateTerms(*limit).life);
    }
    gate.life_ns = static_cast<int32_t>(absl::ToInt64Nanoseconds(life));
    group.gate = by_name_[{&kind, std::move(name)}] = &gate;
  }
  ++group.gate->groups;
  group.has_concurrency = group.gate->has_concurrency;
  return group.gate;
}

size_t Gates::Available(Gate& gate, size_t wanted) {
  const int64_t now_ns = context_.NowNs();
  gate.emptied = false;
  if (gate.stock() > 0 && gate.permits[gate.first_permit].until_ns < now_ns) Review(gate);
  if (gate.has_rate && unflushed_since_ns_ != 0 && now_ns - unflushed_since_ns_ > kMaxUnflushedNs) {
    Reached<"a rate is held by a slow flush">();
    return 0;
  }
  size_t count = 0;
  while (count < std::min(wanted, gate.stock()) &&
         gate.permits[gate.first_permit + count].from_ns <= now_ns) {
    ++count;
  }
  return count;
}

void Gates::Park(GroupQueue& queue, size_t slots) {
  Gate& gate = *queue.group->gate;
  queue.group->turns->Park(queue, gate.parked);
  if (gate.target == 0) gate.target = std::min<size_t>(slots, kMaxTarget);
  if (gate.stock() == 0 && std::exchange(gate.used_since_asking, false)) {
    gate.target = std::min(2 * gate.target, kMaxTarget);
  }
  const bool is_fresh = gate.stock() == 0 && gate.asked == 0;
  Ask(gate, queue, /*leaving=*/0);
  if (is_fresh) SetAsking(gate, gate.starved ? Gate::Asking::kStarved : Gate::Asking::kNew);
  SetAlarm(gate);
}

void Gates::Ask(Gate& gate, const GroupQueue& queue, size_t leaving) {
  const size_t coming = gate.stock() + gate.asked;
  if (2 * coming > gate.target) return;
  const size_t desired = CountJobs(gate, queue, gate.target + leaving) - leaving;
  if (desired == 0 || 2 * coming > desired) return;
  gate.asked += desired - coming;
  gate.report.wanted += desired - coming;
  MarkToReport(gate);
}

void Gates::OnStarted(GroupQueue& queue, size_t jobs) {
  // Then its limit has just been removed.
  if (counting_) return;
  Gate& gate = *queue.group->gate;
  DropPermits(gate, jobs);
  gate.running += jobs;
  gate.used_since_asking = true;
  gate.starved = false;
  if (gate.has_rate) {
    // The next ones must be here before they are due. A handler's job has yet to leave its queue.
    Ask(gate, queue, /*leaving=*/gate.kind->handler != nullptr ? jobs : 0);
    // And so must their jobs, if the permits are too short-lived to wait for a read.
    if (gate.life_ns == absl::ToInt64Nanoseconds(kPermitLife)) jobs_.loader().TopUp(queue);
    if (unflushed_since_ns_ == 0) {
      unflushed_since_ns_ = context_.NowNs();
      context_.committer.WhenDurable([this] { unflushed_since_ns_ = 0; });
    }
  }
  if (gate.has_parked()) Review(gate);
}

void Gates::OnEnded(Gate& gate, size_t jobs) {
  if (counting_) return;
  gate.running -= jobs;
  if (!gate.has_concurrency) return;
  const int64_t now_ns = context_.NowNs();
  const size_t recalled =
      gate.recalled + (now_ns - gate.turn_began_ns >= kTurnNs ? gate.recalled_later : 0);
  const size_t returned = gate.has_rate ? jobs : std::min(jobs, recalled);
  Return(gate, returned);
  // A job that takes its place is leased no earlier than this one's end is committed.
  gate.permits.insert(gate.permits.end(), jobs - returned, PermitForNow(now_ns));
  Review(gate);
}

void Gates::OnLeft(Gate& gate) {
  if (counting_) return;
  if (gate.has_parked()) return Review(gate);
  Satisfy(gate);
  // Not at once, since its last jobs may be about to take their permits.
  gate.emptied = gate.has_rate && gate.group.has_value() && gate.groups == 1;
  SetAlarm(gate);
}

void Gates::Release(Group& group) {
  Gate* gate = std::exchange(group.gate, nullptr);
  if (gate == nullptr || --gate->groups > 0 || counting_) return;
  GiveBack(*gate, gate->stock());
  Satisfy(*gate);
  by_name_.erase({gate->kind, gate->group});
  // It goes when it has been reported.
  MarkToReport(*gate);
}

void Gates::SetAsking(Gate& gate, Gate::Asking asking) {
  if (asking == gate.asking) return;
  Kind& kind = *gate.kind;
  if (std::exchange(gate.asking, asking) == Gate::Asking::kNew) --kind.new_gates_asking;
  if (asking == Gate::Asking::kNew) ++kind.new_gates_asking;
  kind.kept_slots -= std::exchange(gate.kept_slots, 0);
  if (asking == Gate::Asking::kStarved)
    gate.kept_slots = gate.stock() > 0 ? gate.stock() : gate.asked;
  kind.kept_slots += gate.kept_slots;
  gate.asking_until_ns = context_.NowNs() + kKeepSlotNs;
  if (asking == Gate::Asking::kNo) jobs_.ready().Wake(*gate.kind);
}

void Gates::Satisfy(Gate& gate) {
  SetAsking(gate, Gate::Asking::kNo);
  gate.held_by.clear();
  if (std::exchange(gate.asked, 0) == 0) return;
  gate.report.wanted = 0;
  gate.report.satisfied = true;
  MarkToReport(gate);
}

void Gates::GiveBack(Gate& gate, size_t permits) {
  if (permits == 0) return;
  if (gate.has_rate) {
    if (gate.report.unused == 0) gate.report.unused_due_ns = gate.permits[gate.first_permit].due_ns;
    gate.report.unused += permits;
    MarkToReport(gate);
  }
  if (gate.has_concurrency) Return(gate, permits);
  DropPermits(gate, permits);
}

void Gates::Return(Gate& gate, size_t permits) {
  if (permits == 0) return;
  gate.report.returned += permits;
  const size_t at_once = std::min<size_t>(gate.recalled, permits);
  gate.recalled -= at_once;
  gate.recalled_later -= std::min<size_t>(gate.recalled_later, permits - at_once);
  MarkToReport(gate);
}

void Gates::Unpark(Gate& gate, size_t queues) {
  if (!gate.has_parked()) return;
  for (TurnOrder& parked : gate.parked) {
    for (size_t left = queues; left > 0 && !parked.empty(); --left) {
      GroupQueue& queue = parked.begin()->second->group->turns->FirstIn(parked);
      queue.group->turns->Enter(queue, context_.NowNs());
    }
  }
  jobs_.ready().Wake(*gate.kind);
}

void Gates::Review(Gate& gate) {
  const int64_t now_ns = context_.NowNs();
  if (gate.emptied) GiveBack(gate, gate.stock());
  size_t lapsed = 0;
  while (lapsed < gate.stock() && gate.permits[gate.first_permit + lapsed].until_ns < now_ns) {
    ++lapsed;
  }
  if (lapsed > 0) {
    Reached<"permits lapse">();
    GiveBack(gate, lapsed);
    gate.target -= std::min<size_t>(lapsed, gate.target);
    gate.starved = gate.stock() == 0;
    if (gate.starved) Satisfy(gate);
  }
  const bool has_due = gate.stock() > 0 && gate.permits[gate.first_permit].from_ns <= now_ns;
  if (has_due || now_ns >= gate.asking_until_ns) SetAsking(gate, Gate::Asking::kNo);
  // With nothing on its way, it takes a queue in its turn and a free slot to ask again.
  if (has_due || (gate.stock() == 0 && gate.asked == 0)) Unpark(gate, 1);
  SetAlarm(gate);
}

void Gates::SetAlarm(Gate& gate) {
  int64_t alarm_ns = gate.asking != Gate::Asking::kNo ? gate.asking_until_ns : INT64_MAX;
  const int64_t now_ns = context_.NowNs();
  if (gate.stock() > 0) {
    const Gate::Permit& first = gate.permits[gate.first_permit];
    alarm_ns = std::min(alarm_ns, first.from_ns > now_ns ? first.from_ns : first.until_ns + 1);
    if (gate.emptied) alarm_ns = now_ns;
  }
  // One that rings too early does no harm.
  if (alarm_ns == INT64_MAX || (gate.alarm_ns != 0 && gate.alarm_ns <= alarm_ns)) return;
  alarms_.erase({gate.alarm_ns, gate.id});
  gate.alarm_ns = alarm_ns;
  const auto added = alarms_.emplace(alarm_ns, gate.id).first;
  if (added != alarms_.begin()) return;
  timer_.Start(absl::Nanoseconds(alarm_ns - now_ns), [this] { OnAlarm(); });
}

void Gates::OnAlarm() {
  const Busy busy(context_.engine.host(), ServiceId::kEngine);
  const Context::Instant instant(context_);
  for (size_t left = kAlarmsPerTurn;
       left > 0 && !alarms_.empty() && alarms_.begin()->first <= context_.NowNs(); --left) {
    Gate& gate = *gates_.at(alarms_.begin()->second);
    alarms_.erase(alarms_.begin());
    gate.alarm_ns = 0;
    Review(gate);
  }
  if (alarms_.empty()) return;
  timer_.Start(absl::Nanoseconds(alarms_.begin()->first - context_.NowNs()), [this] { OnAlarm(); });
}

void Gates::MarkToReport(Gate& gate) {
  if (gate.linked()) return;
  reporting_.PushBack(gate);
  on_report_();
}

}  // namespace gyre
