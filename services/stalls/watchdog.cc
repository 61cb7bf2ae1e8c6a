#include "services/stalls/watchdog.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/time/clock.h"
#include "google/protobuf/util/time_util.h"
#include "kernel/clock.h"
#include "services/common/signals_blocked.h"
#include "services/common/text.h"
#include "services/stalls/symbolizer.h"

namespace gyre {
namespace {

using google::protobuf::util::TimeUtil;

// How exactly a stall's end is known.
constexpr int64_t kFollowIntervalNs = 5'000'000;
constexpr int64_t kMinSleepNs = 1'000'000;
constexpr int64_t kMaxSleepNs = 3'600'000'000'000;
constexpr size_t kMaxRawStacks = 100;

// A slot that was read while it changed may hold half a character, which Protobuf would refuse.
std::string AsUtf8(const std::string& text) { return IsUtf8(text) ? text : Printable(text); }

}  // namespace

Watchdog::Watchdog(KernelStats& stats, absl::Duration stall_after,
                   absl::AnyInvocable<void(internal::StallReport)> report)
    : stats_(stats),
      stall_after_ns_(absl::ToInt64Nanoseconds(stall_after)),
      capture_(stats.loop.callback_started_ns),
      report_(std::move(report)) {
  const SignalsBlocked blocked;
  watcher_ = std::thread([this] { Watch(); });
  symbolizer_ = std::thread([this] { Symbolize(); });
}

Watchdog::~Watchdog() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  stop_asked_.notify_one();
  stack_queued_.notify_one();
  watcher_.join();
  symbolizer_.join();
}

void Watchdog::Watch() {
  Lock lock(mutex_);
  while (!stopping_) {
    const int64_t now_ns = CoarseMonotonicNs();
    const int64_t started_ns = stats_.loop.callback_started_ns.Get();
    const int64_t blocked_ns = started_ns == 0 ? 0 : std::max<int64_t>(now_ns - started_ns, 0);
    if (blocked_ns >= stall_after_ns_) {
      Follow(lock, started_ns);
    } else {
      // No callback can become a stall sooner than this.
      Sleep(lock, stall_after_ns_ - blocked_ns);
    }
  }
}

void Watchdog::Follow(Lock& lock, int64_t started_ns) {
  // A stack that came too late for an earlier stall would stand in the way.
  capture_.Take();
  bool requested = capture_.Request();
  const Report report = Describe(started_ns);
  report_(*report);
  v1::Stall& stall = *report->mutable_stall();
  while (stall.ongoing() && Sleep(lock, kFollowIntervalNs)) {
    stall.set_ongoing(stats_.loop.callback_started_ns.Get() == started_ns);
    *stall.mutable_duration() = TimeUtil::NanosecondsToDuration(CoarseMonotonicNs() - started_ns);
    std::optional<CapturedStack> stack = capture_.Take();
    if (stack && stack->marker == started_ns && raw_stacks_.size() < kMaxRawStacks) {
      raw_stacks_.push_back({report, std::move(stack->addresses)});
      stack_queued_.notify_one();
      requested = true;
    }
    if (!stall.ongoing()) {
      report_(*report);
    } else if (!requested) {
      requested = capture_.Request();
    }
  }
}

Watchdog::Report Watchdog::Describe(int64_t started_ns) {
  auto report = std::make_shared<internal::StallReport>();
  report->set_number(++stalls_);
  v1::Stall& stall = *report->mutable_stall();
  if (const std::optional<RunningJob> job = stats_.loop_job.Read()) {
    stall.set_kind(AsUtf8(job->kind));
    stall.set_key(AsUtf8(job->key));
    stall.set_job(FormatJobId(job->id));
  } else {
    stall.set_service(std::string(stats_.services.RunningName()));
  }
  const int64_t blocked_ns = CoarseMonotonicNs() - started_ns;
  *stall.mutable_started() =
      TimeUtil::NanosecondsToTimestamp(absl::GetCurrentTimeNanos() - blocked_ns);
  *stall.mutable_duration() = TimeUtil::NanosecondsToDuration(blocked_ns);
  stall.set_ongoing(true);
  stall.set_phase(std::string(kPhaseNames.at(stats_.loop.phase.Get())));
  return report;
}

void Watchdog::Symbolize() {
  Symbolizer symbolizer;
  Lock lock(mutex_);
  while (true) {
    stack_queued_.wait(lock, [this] { return stopping_ || !raw_stacks_.empty(); });
    if (stopping_) return;
    const RawStack raw = std::move(raw_stacks_.front());
    raw_stacks_.pop_front();
    lock.unlock();
    const std::vector<std::string> frames = symbolizer.Describe(raw.addresses);
    lock.lock();
    raw.report->mutable_stall()->mutable_stack()->Assign(frames.begin(), frames.end());
    report_(*raw.report);
  }
}

bool Watchdog::Sleep(Lock& lock, int64_t duration_ns) {
  const std::chrono::nanoseconds duration(std::clamp(duration_ns, kMinSleepNs, kMaxSleepNs));
  return !stop_asked_.wait_for(lock, duration, [this] { return stopping_; });
}

}  // namespace gyre
