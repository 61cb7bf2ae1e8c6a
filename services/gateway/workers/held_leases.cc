#include "services/gateway/workers/held_leases.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"

namespace gyre {
namespace {

constexpr absl::Duration kHoldAfter = absl::Milliseconds(250);
constexpr int kTicksBeforeHold = 4;
// Roughly the memory of a call on its way, less its contents.
constexpr size_t kCallBytes = 768;

v1::Report ErrorReport(const absl::Status& reason) { return ErrorReply(0, reason).report(); }

}  // namespace

// It counts among its worker's calls for as long as it exists.
class HeldLeases::PendingCall {
 public:
  PendingCall(HeldLeases& leases, Held& held, const v1::Call& call)
      : number(call.number()),
        requester(
            leases.broker_, leases.broker_.router(),
            [this, &held](const Answer& answer) { leases_.OnCallReply(held, *this, answer); }),
        leases_(leases),
        kind_(held.kind),
        bytes_(kCallBytes + call.ByteSizeLong()) {
    requester.ActFor(leases.caller_);
    ++leases_.calls_;
    ++leases_.calls_by_kind_[kind_];
    leases_.calling_bytes_ += bytes_;
  }
  ~PendingCall() {
    OnAccepted();
    --leases_.calls_;
    if (--leases_.calls_by_kind_[kind_] == 0) leases_.calls_by_kind_.erase(kind_);
  }

  void OnAccepted() { leases_.calling_bytes_ -= std::exchange(bytes_, 0); }

  const uint32_t number;
  Requester requester;
  std::list<PendingCall>::iterator place;

 private:
  HeldLeases& leases_;
  const size_t kind_;
  size_t bytes_;
};

HeldLeases::Held::Held(LeaseKey lease, Occupancy& occupancy, uint32_t share)
    : lease(std::move(lease)), place(occupancy, share) {}

HeldLeases::Held::~Held() = default;

HeldLeases::HeldLeases(Broker& broker, const std::string& worker, SharedCaller caller,
                       Occupancy& occupancy, ResponseQueue& responses,
                       absl::AnyInvocable<void(const absl::Status&)> on_change)
    : broker_(broker),
      worker_(worker),
      caller_(std::move(caller)),
      occupancy_(occupancy),
      responses_(responses),
      on_change_(std::move(on_change)),
      hold_timer_(broker.loop()) {}

HeldLeases::~HeldLeases() = default;

bool HeldLeases::Admit(const Leased& leased) {
  const auto [held, is_new] =
      held_.try_emplace(leased.lease, leased.lease, occupancy_, leased.share);
  if (!is_new) return false;
  held->second.kind = std::hash<std::string_view>()(leased.spec.kind());
  if (leased.isolate_us != 0) held->second.place.Isolate(absl::Microseconds(leased.isolate_us));
  HoldLater(leased.lease);
  return true;
}

void HeldLeases::Readmit(const v1::Lease& lease) {
  const std::optional<LeaseKey> key = KeyOf(lease);
  if (!key.has_value()) return responses_.Revoke(lease, kMalformedLease);
  // No suspect joins it until its owner has said whether it is one itself.
  const auto [held, is_new] = held_.try_emplace(*key, *key, occupancy_, Occupancy::kAllShares);
  if (!is_new) return;
  held->second.resumed = true;
  Hold(held->second);
}

void HeldLeases::HoldLater(const LeaseKey& lease) {
  unheld_.emplace_back(ticks_ + kTicksBeforeHold, lease);
  if (hold_timer_.active()) return;
  // Well before the lease runs out, however short the timeout.
  const absl::Duration delay = std::min(kHoldAfter, broker_.terms().timeout / 4);
  hold_timer_.StartInterval(delay / kTicksBeforeHold, [this] { HoldDue(); });
}

void HeldLeases::HoldDue() {
  const Busy busy(broker_.host(), ServiceId::kBroker);
  for (++ticks_; !unheld_.empty() && unheld_.front().first <= ticks_; unheld_.pop_front()) {
    const auto held = held_.find(unheld_.front().second);
    if (held == held_.end() || held->second.revoked) continue;
    if (held->second.hold == nullptr || held->second.hold->idle()) Hold(held->second);
  }
  if (unheld_.empty()) hold_timer_.Stop();
}

void HeldLeases::Hold(Held& held) {
  held.hold = std::make_unique<Requester>(
      broker_, broker_.router(),
      [this, &held](const Answer& answer) { OnHoldReply(held, answer); });
  internal::Request request;
  WriteLease(held.lease, *request.mutable_hold());
  request.set_resumed(held.resumed);
  request.set_worker(worker_);
  held.hold->ActFor(caller_).Send(0, std::move(request));
}

void HeldLeases::OnHoldReply(Held& held, const Answer& answer) {
  const absl::Status status = StatusOf(answer.head().report());
  // The partition has no owner for now. The next one may still honour the lease.
  if (absl::IsUnavailable(status)) return HoldLater(held.lease);
  held.place.SetShare(answer.head().share());
  // With no error, it ended through an outcome from an earlier stream, which will be sent again.
  if (!status.ok()) {
    held.revoked = true;
    held.calls.clear();
    responses_.Revoke(LeaseOf(held.lease), std::string(status.message()));
    held.place.SetWaiting(false);
  }
  on_change_(absl::OkStatus());
}

bool HeldLeases::IsCrowdedBy(std::string_view kind) const {
  if (calls_ < kMaxCalls / 2) return false;
  const auto own = calls_by_kind_.find(std::hash<std::string_view>()(kind));
  // The less room is left, the fewer calls it takes: 100 at first.
  return own != calls_by_kind_.end() && 50 * own->second >= kMaxCalls - calls_;
}

bool HeldLeases::InForce(const LeaseKey& lease) const {
  const auto held = held_.find(lease);
  return held != held_.end() && !held->second.revoked;
}

void HeldLeases::CountWait(const LeaseKey& lease, int change) {
  const auto held = held_.find(lease);
  if (held == held_.end()) return;
  held->second.waits += change;
  held->second.place.SetWaiting(held->second.waiting());
}

void HeldLeases::Call(v1::Call call) {
  const std::optional<LeaseKey> key = KeyOf(call.lease());
  const auto found = key.has_value() ? held_.find(*key) : held_.end();
  if (found == held_.end() || found->second.revoked) {
    return responses_.Answer(
        call.lease(), call.number(),
        ErrorReport(absl::AbortedError("the worker does not hold the caller's lease")));
  }
  if (calls_ >= kMaxCalls) {
    return responses_.Answer(
        call.lease(), call.number(),
        ErrorReport(absl::ResourceExhaustedError(
            absl::StrCat("the worker is at its limit of ", kMaxCalls, " calls in progress"))));
  }
  // They would escape every limit, and could nest too deeply for a record around them.
  call.DiscardUnknownFields();
  Held& held = found->second;
  held.place.SetWaiting(true);
  const auto pending = held.calls.emplace(held.calls.end(), *this, held, call);
  pending->place = pending;
  internal::Request request;
  *request.mutable_call() = std::move(call);
  request.set_defer_large(true);
  pending->requester.Send(0, std::move(request));
}

void HeldLeases::OnCallReply(Held& held, PendingCall& call, const Answer& answer) {
  const internal::Reply& reply = answer.head();
  // That is no answer. On its next stream the worker makes the call again, which is safe.
  if (const absl::Status status = StatusOf(reply.report()); absl::IsUnavailable(status)) {
    return on_change_(status);
  }
  call.OnAccepted();
  if (reply.has_deferred()) call.requester.Send(0, reply.deferred().request());
  // The worker is to hear of that as a revocation, and not as a call that has failed.
  if (absl::IsAborted(StatusOf(reply.report()))) {
    if (held.hold == nullptr) Hold(held);
  } else if (answer.last && !reply.has_deferred()) {
    responses_.Answer(LeaseOf(held.lease), call.number, reply.report());
    held.calls.erase(call.place);
    held.place.SetWaiting(held.waiting());
  }
  on_change_(absl::OkStatus());
}

void HeldLeases::Lose() {
  std::vector<internal::Loss> losses;
  for (const auto& [lease, held] : held_) {
    if (held.revoked) continue;
    internal::Loss& loss = losses.emplace_back();
    WriteLease(lease, *loss.mutable_lease());
    loss.set_waiting(held.waiting());
    loss.set_running(occupancy_.running());
    loss.set_suspects(occupancy_.suspects());
  }
  broker_.ReportLosses(losses, caller_);
  held_.clear();
  unheld_.clear();
  hold_timer_.Stop();
}

}  // namespace gyre
