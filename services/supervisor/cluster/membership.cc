#include "services/supervisor/cluster/membership.h"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "kernel/clock.h"
#include "services/common/log.h"
#include "services/common/node.h"
#include "services/common/signals_blocked.h"
#include "services/supervisor/cluster/planner.h"

namespace gyre {
namespace {

constexpr int kBeatsInALease = 5;
// A beat is also how a node notices that the database has gone, or is back.
constexpr absl::Duration kMaxBetweenBeats = absl::Milliseconds(500);

}  // namespace

Membership::Membership(Loop& loop, std::string url, absl::Duration lease, Callbacks callbacks)
    : loop_(loop),
      beat_every_(std::min(lease / kBeatsInALease, kMaxBetweenBeats)),
      callbacks_(std::move(callbacks)),
      beat_timer_(loop),
      lease_timer_(loop),
      table_(std::move(url), lease, PlanCluster) {
  const SignalsBlocked blocked;
  thread_ = std::make_unique<SerialThread>(loop, "gyre-lease");
}

void Membership::Report(internal::NodeReport report) {
  std::string encoded = report.SerializeAsString();
  if (encoded == encoded_) return;
  encoded_ = std::move(encoded);
  report_ = std::move(report);
  // Otherwise the next try is on its way.
  if (last_error_.empty()) Beat();
}

void Membership::Leave(Callback done) {
  if (std::exchange(leaving_, true)) return;
  news_.reset();
  lease_timer_.Stop();
  thread_->Run([this] { return table_.Leave(); },
               [done = std::move(done)](const absl::Status&) mutable { done(); });
}

void Membership::Beat() {
  if (beating_ || leaving_) return;
  beating_ = true;
  beat_timer_.Stop();
  news_.reset();
  auto done = [this, node = report_.id(), began_ns = MonotonicNs(),
               sent = encoded_](const absl::StatusOr<MembershipTable::Pulse>& pulse) {
    if (leaving_) return;
    // Its kernels have given up by now.
    if (lease_until_ns_ != 0 && UntilLapse() <= absl::ZeroDuration()) Lapse();
    if (node == report_.id() && pulse.ok()) {
      published_ = sent;
      OnPulse(*pulse);
    } else if (node == report_.id()) {
      OnFailure(pulse.status());
    }
    beating_ = false;
    if (pulse.ok() && (pulse->outdated || sent != encoded_)) return Beat();
    absl::Duration wait = beat_every_;
    if (pulse.ok()) {
      wait = std::min(wait - absl::Nanoseconds(MonotonicNs() - began_ns), pulse->until_an_expiry);
    }
    beat_timer_.Start(wait, [this] { Beat(); });
  };
  thread_->Run([this, report = report_] { return table_.Beat(report); }, std::move(done));
}

void Membership::OnPulse(const MembershipTable::Pulse& pulse) {
  if (!std::exchange(last_error_, "").empty()) LogInfo("the database answers again");
  const bool reconnected = !std::exchange(connected_, true);
  has_joined_ = true;
  url_ = pulse.url;
  lease_until_ns_ = pulse.lease_until_ns;
  lease_timer_.Start(UntilLapse(), [this] { Lapse(); });
  // Without it, news takes until the next beat.
  if (news_.emplace(loop_).Open(pulse.socket).ok()) {
    news_->Start(EPOLLIN, [this](uint32_t) { Beat(); }).IgnoreError();
  }
  const std::string before = std::exchange(view_, pulse.view.SerializeAsString());
  callbacks_.on_renewed(view_ != before ? &pulse.view : nullptr, reconnected);
}

void Membership::OnFailure(const absl::Status& error) {
  connected_ = false;
  if (absl::IsAborted(error)) return Lapse();
  if (!has_joined_ && absl::IsFailedPrecondition(error)) return callbacks_.on_refused(error);
  if (error.message() == last_error_) return;
  last_error_ = std::string(error.message());
  LogWarning("cannot use the database; trying again", {{"cause", last_error_}});
}

absl::Duration Membership::UntilLapse() const {
  return absl::Nanoseconds(lease_until_ns_ - MonotonicNs()) + kRenewalGrace;
}

void Membership::Lapse() {
  LogError("this node's lease has run out; it will join again with new kernels");
  connected_ = false;
  lease_until_ns_ = 0;
  lease_timer_.Stop();
  view_.clear();
  callbacks_.on_lapsed();
}

}  // namespace gyre
