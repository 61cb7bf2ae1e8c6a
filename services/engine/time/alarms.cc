#include "services/engine/time/alarms.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "services/blame/blame.h"

namespace gyre {
namespace {

constexpr size_t kJobsPerTurn = 1024;
// Of each kind, while the store is too far behind for a flood.
constexpr size_t kJobsWithoutRoom = 16;

}  // namespace

Alarms::Alarms(Context& context, WorkingSet& jobs, Lifecycle& lifecycle)
    : context_(context), jobs_(jobs), lifecycle_(lifecycle), timer_(context.loop) {
  timer_.Unref();
}

void Alarms::Wake(Kind* kind) {
  if (kind != nullptr && !std::exchange(kind->has_alarm, true)) {
    ++kind->references;
    kinds_.push_back(kind);
  }
  // It may be waiting for room that only a flood lacks.
  Dequeue();
  context_.engine.Soon(*this);
}

bool Alarms::HasDue(uint64_t by_us) {
  return jobs_.ended().First().order <= ExpiredUs(by_us) ||
         jobs_.expiring().First().order <= by_us ||
         std::ranges::any_of(
             kinds_, [by_us](const Kind* kind) { return kind->timed.First().order <= by_us; });
}

void Alarms::Run() {
  if (!jobs_.cache().changed().HasRoom(Cache::kMaxChangedBytes, *this)) return;
  const Context::Instant instant(context_);
  const uint64_t now_us = context_.NowUs();
  std::erase_if(kinds_, [](Kind* kind) {
    kind->has_alarm = !kind->timed.empty();
    if (!kind->has_alarm) --kind->references;
    return !kind->has_alarm;
  });
  std::vector<Kind*> due;
  std::ranges::copy_if(kinds_, std::back_inserter(due),
                       [now_us](const Kind* kind) { return kind->timed.First().order <= now_us; });
  const bool has_room = jobs_.cache().HasRoomForBulk(*this);
  const size_t share = kJobsPerTurn / std::max<size_t>(due.size(), 1);
  const size_t limit = has_room ? std::max(share, kJobsWithoutRoom) : kJobsWithoutRoom;
  bool more = Expire(limit);
  more |= FailOverdue(limit);
  for (Kind* kind : due) more |= PromoteDue(*kind, limit);
  if (more && has_room) context_.engine.Soon(*this);

  // A queue that is overdue by now waits for room or is being read, and either wakes this.
  uint64_t wait_us = Micros(kCheckWallClockEvery);
  const auto wait_for = [&](const JobQueue& queue) {
    const uint64_t due_us = queue.First().order;
    if (due_us > now_us) wait_us = std::min(wait_us, due_us - now_us);
  };
  wait_for(jobs_.expiring());
  for (const Kind* kind : kinds_) wait_for(kind->timed);
  timer_.Start(absl::Microseconds(wait_us), [this] { Wake(); });
}

bool Alarms::PromoteDue(Kind& kind, size_t limit) {
  for (; limit > 0 && kind.timed.First().order <= context_.NowUs(); --limit) {
    LiveJob* job = jobs_.loader().FirstTimed(kind);
    if (job == nullptr) break;
    if (IsConvicted(job->progress(), kind.policy.max_crashes) && !lifecycle_.CanFinish(*job)) {
      context_.store.AfterLookups([this] { Wake(); });
      break;
    }
    lifecycle_.FallDue(*job);
  }
  return limit == 0;
}

bool Alarms::FailOverdue(size_t limit) {
  for (; limit > 0 && jobs_.expiring().First().order <= context_.NowUs(); --limit) {
    LiveJob* job = jobs_.loader().FirstExpiring();
    if (job == nullptr || DeadlineOf(*job) > context_.NowUs()) break;
    if (!lifecycle_.CanFinish(*job)) {
      context_.store.AfterLookups([this] { Wake(); });
      break;
    }
    lifecycle_.FailOverdue(*job);
  }
  return limit == 0;
}

uint64_t Alarms::ExpiredUs(uint64_t now_us) const {
  return now_us - std::min(now_us, Micros(context_.settings.keep_failed));
}

bool Alarms::Expire(size_t limit) {
  const uint64_t expired_us = ExpiredUs(context_.NowUs());
  for (; limit > 0 && jobs_.ended().First().order <= expired_us; --limit) {
    LiveJob* job = jobs_.loader().FirstEnded();
    if (job == nullptr) break;
    lifecycle_.Expire(*job);
  }
  return limit == 0;
}

}  // namespace gyre
