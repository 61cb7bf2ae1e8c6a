#include "services/supervisor/clock/test_clock.h"

#include "absl/strings/str_cat.h"
#include "services/common/log.h"
#include "services/protocol/reports.h"
#include "services/store/sqlite/clock_file.h"

namespace gyre {
namespace {

// Clients that count nanoseconds since 1970 in 64 bits can show no date after 2262.
constexpr absl::Duration kMaxOffset = absl::Hours(24 * 36'500);

// Not UNAVAILABLE, on which a client would ask again and so move the clock twice.
absl::Status NotCaughtUp(const absl::Status& cause) {
  return absl::DeadlineExceededError(absl::StrCat(
      "the clock has moved, but what fell due may not be queued yet: ", cause.message()));
}

}  // namespace

TestClock::TestClock(Fleet& fleet, Router& router, const SupervisorOptions& options,
                     absl::Duration offset)
    : fleet_(fleet), router_(router), options_(options), offset_(offset) {
  fleet_.SetClockOffset(offset_);
}

absl::Status TestClock::Check(absl::Duration by) const {
  if (!options_.test_clock) {
    return absl::FailedPreconditionError(
        "the server follows the real clock; start one with --test-clock, on a new store");
  }
  if (by < absl::ZeroDuration()) return absl::InvalidArgumentError("the clock cannot go back");
  if (offset_ + by > kMaxOffset) {
    return absl::OutOfRangeError("the clock cannot be more than 36500d ahead in all");
  }
  return absl::OkStatus();
}

void TestClock::Advance(absl::Duration by, Fleet::Done done) {
  if (const absl::Status checked = Check(by); !checked.ok() || by == absl::ZeroDuration()) {
    return done(checked);
  }
  const absl::Duration offset = offset_ + absl::Ceil(by, absl::Microseconds(1));
  // The flush holds the loop, which costs a test little and keeps advances in order.
  if (const absl::Status written = WriteClockFile(options_.kernel.store(), offset); !written.ok()) {
    return done(written);
  }
  offset_ = offset;
  fleet_.SetClockOffset(offset_);
  LogInfo("advanced the clock", {{"seconds", absl::ToDoubleSeconds(by)}});
  CatchUp(std::move(done));
}

void TestClock::CatchUp(Fleet::Done done) {
  const auto round = rounds_.emplace(rounds_.end(), std::move(done));
  auto on_answer = [this, round, left = kPartitionCount](const Answer& answer) mutable {
    if (!answer.last) return;
    const absl::Status status = StatusOf(answer.head().report());
    if (status.ok() && --left > 0) return;
    round->done(status.ok() ? status : NotCaughtUp(status));
    rounds_.erase(round);
  };
  round->requester.emplace(router_, router_, std::move(on_answer));
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    internal::Request request;
    request.set_catch_up(partition);
    round->requester->Send(partition, std::move(request));
  }
}

}  // namespace gyre
