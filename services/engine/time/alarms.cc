#include "services/engine/time/alarms.h"

#include <algorithm>

#include "services/blame/blame.h"

namespace gyre {
namespace {

constexpr size_t kJobsPerIteration = 1024;
constexpr absl::Duration kThrottleFor = absl::Milliseconds(2);

}  // namespace

Alarms::Alarms(Context& context, WorkingSet& jobs, Lifecycle& lifecycle)
    : context_(context), jobs_(jobs), lifecycle_(lifecycle), timer_(context.loop) {
  timer_.Unref();
}

void Alarms::Run() {
  if (jobs_.Crowded()) return timer_.Start(kThrottleFor, [this] { Wake(); });
  const uint64_t now_us = context_.NowUs();
  const uint64_t keep_us = Micros(context_.settings.keep_failed);
  const uint64_t expired_us = now_us - std::min(now_us, keep_us);
  size_t count = 0;
  for (; count < kJobsPerIteration && jobs_.timed().First().order <= now_us; ++count) {
    LiveJob* job = jobs_.FirstTimed();
    if (job == nullptr) break;
    if (IsConvicted(job->progress()) && !lifecycle_.CanFinish(*job)) {
      context_.store.AfterLookups([this] { Wake(); });
      break;
    }
    lifecycle_.FallDue(*job);
  }
  for (; count < kJobsPerIteration && jobs_.ended().First().order <= expired_us; ++count) {
    LiveJob* job = jobs_.FirstEnded();
    if (job == nullptr) break;
    lifecycle_.Expire(*job);
  }
  if (count == kJobsPerIteration) return Wake();

  // A line that is overdue by now is being read, and wakes this when it has been.
  absl::Duration wait = kCheckWallClockEvery;
  if (const uint64_t due_us = jobs_.timed().First().order; due_us > now_us) {
    wait = absl::Microseconds(std::min(due_us - now_us, Micros(wait)));
  }
  timer_.Start(wait, [this] { Wake(); });
}

}  // namespace gyre
