#include "services/supervisor/cluster/membership.h"

#include <sys/epoll.h>

#include <utility>

#include "kernel/clock.h"
#include "services/common/log.h"
#include "services/common/signals_blocked.h"
#include "services/supervisor/cluster/planner.h"

namespace gyre {
namespace {

// A dead node is noticed within this long of the end of its lease.
constexpr absl::Duration kBeatEvery = absl::Milliseconds(500);

}  // namespace

Membership::Membership(Loop& loop, std::string url, Callbacks callbacks)
    : loop_(loop),
      callbacks_(std::move(callbacks)),
      beat_timer_(loop),
      lease_timer_(loop),
      table_(std::move(url), PlanCluster) {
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
  auto done = [this, node = report_.id(),
               sent = encoded_](const absl::StatusOr<MembershipTable::Pulse>& pulse) {
    if (leaving_) return;
    // A renewal that comes this late may have been preceded by a takeover.
    if (lease_until_ns_ != 0 && MonotonicNs() >= lease_until_ns_) Lapse();
    if (node == report_.id() && pulse.ok()) {
      published_ = sent;
      OnPulse(*pulse);
    } else if (node == report_.id()) {
      OnFailure(pulse.status());
    }
    beating_ = false;
    if (pulse.ok() && (pulse->outdated || sent != encoded_)) return Beat();
    beat_timer_.Start(kBeatEvery, [this] { Beat(); });
  };
  thread_->Run([this, report = report_] { return table_.Beat(report); }, std::move(done));
}

void Membership::OnPulse(const MembershipTable::Pulse& pulse) {
  if (!std::exchange(last_error_, "").empty()) LogInfo("the database answers again");
  const bool reconnected = !std::exchange(connected_, true);
  has_joined_ = true;
  url_ = pulse.url;
  lease_until_ns_ = pulse.lease_until_ns;
  lease_timer_.Start(absl::Nanoseconds(lease_until_ns_ - MonotonicNs()), [this] { Lapse(); });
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

void Membership::Lapse() {
  LogError("this node's lease has run out; it will join again with new kernels");
  connected_ = false;
  lease_until_ns_ = 0;
  lease_timer_.Stop();
  view_.clear();
  callbacks_.on_lapsed();
}

}  // namespace gyre
