// What happens to a worker's leases: holds, revocations, calls and outcomes.

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "services/gateway/workers/worker.h"
#include "services/protocol/reports.h"

namespace gyre {
namespace {

constexpr absl::Duration kHoldAfter = absl::Milliseconds(250);
// Roughly the memory of a request on its way, less its contents.
constexpr size_t kRequestBytes = 768;

constexpr char kMalformed[] = "the lease names no job: an id has 16 hexadecimal digits";

// Well before the lease runs out, however short the timeout.
absl::Duration HoldAfter(const WorkerTerms& terms) {
  return std::min(kHoldAfter, terms.timeout / 4);
}

v1::Report Refusal(const absl::Status& reason) { return ErrorReply(0, reason).report(); }

// To name in a response. An absurd id could make that too large to be read.
v1::Lease Echo(const v1::Lease& lease) {
  constexpr size_t kMaxIdBytes = 1024;
  v1::Lease echo;
  if (lease.job().size() <= kMaxIdBytes) echo.set_job(lease.job());
  echo.set_number(lease.number());
  return echo;
}

}  // namespace

Worker::Held* Worker::Admit(const LeaseKey& lease, uint32_t share) {
  const auto [entry, is_new] = held_.try_emplace(lease, lease, occupancy_, share);
  return is_new ? &entry->second : nullptr;
}

void Worker::Readmit(const v1::Lease& lease) {
  const std::optional<LeaseKey> key = KeyOf(lease);
  if (!key.has_value()) return Revoke(lease, kMalformed);
  // No suspect joins it until its owner has said whether it is one itself.
  Held* held = Admit(*key, Occupancy::kAllShares);
  if (held == nullptr) return;
  held->resumed = true;
  Hold(*held);
}

void Worker::Assign(const internal::Leased& leased) {
  Held* held = Admit({leased.job(), leased.number()}, leased.share());
  if (held == nullptr) return;
  if (leased.isolate_us() != 0) held->place.Isolate(absl::Microseconds(leased.isolate_us()));
  HoldLater(held->lease);
  responses_.Add(v1::WorkResponse::kAssignmentsFieldNumber, leased.assignment());
  on_change_();
}

void Worker::HoldLater(const LeaseKey& key) {
  const absl::Duration delay = HoldAfter(broker_.terms());
  unheld_.emplace_back(DeadlineNs(broker_.loop().NowNs(), delay), key);
  if (!hold_timer_.active()) hold_timer_.StartInterval(delay / 4, [this] { HoldDue(); });
}

void Worker::HoldDue() {
  const int64_t now_ns = broker_.loop().NowNs();
  for (; !unheld_.empty() && unheld_.front().first <= now_ns; unheld_.pop_front()) {
    const auto held = held_.find(unheld_.front().second);
    if (held != held_.end()) Hold(held->second);
  }
  if (unheld_.empty()) hold_timer_.Stop();
}

void Worker::Hold(Held& held) {
  held.hold = std::make_unique<Errand>(
      broker_.loop(), broker_.router(),
      [this, &held](internal::Reply& reply, bool last) { OnHoldReply(held, reply, last); });
  internal::Request request;
  WriteLease(held.lease, *request.mutable_hold());
  request.set_resumed(held.resumed);
  held.hold->Send(request);
}

void Worker::OnHoldReply(Held& held, const internal::Reply& reply, bool last) {
  // The partition has no owner for now. The next one may still honour the lease.
  if (IsUnavailable(reply.report())) return HoldLater(held.lease);
  held.place.SetShare(reply.share());
  // With no error, it ended through an outcome from an earlier stream, which will be sent again.
  if (last && reply.report().code() != 0) {
    held.revoked = true;
    DropCalls(held);
    Revoke(LeaseOf(held.lease), reply.report().message());
    held.place.SetWaiting(false);
  }
  Changed();
}

void Worker::Revoke(const v1::Lease& lease, const std::string& reason) {
  v1::Revocation revocation;
  *revocation.mutable_lease() = Echo(lease);
  revocation.set_reason(reason);
  responses_.Add(v1::WorkResponse::kRevocationsFieldNumber, revocation);
}

void Worker::TakeOutcomes(google::protobuf::RepeatedPtrField<v1::Outcome>& outcomes) {
  std::vector<v1::Outcome*> taken;
  std::vector<std::pair<LeaseKey, size_t>> leases_and_bytes;
  for (v1::Outcome& outcome : outcomes) {
    const std::optional<LeaseKey> lease = KeyOf(outcome.lease());
    if (!lease.has_value()) {
      v1::Receipt refusal;
      *refusal.mutable_lease() = Echo(outcome.lease());
      refusal.set_refusal(kMalformed);
      responses_.Add(v1::WorkResponse::kReceiptsFieldNumber, refusal);
      continue;
    }
    // A second copy goes the same way, so that its refusal does not come before the first's
    // receipt.
    Forget(*lease);
    taken.push_back(&outcome);
    leases_and_bytes.emplace_back(*lease, kRequestBytes + outcome.ByteSizeLong());
    forwarding_bytes_ += leases_and_bytes.back().second;
  }
  outcomes_ += taken.size();
  broker_.Complete(taken, [this, alive = std::weak_ptr(alive_), sent = std::move(leases_and_bytes)](
                              size_t index, const v1::Report& report) {
    if (alive.expired() || ending_.has_value()) return;
    // It may or may not be on disk, and only the worker still has a copy.
    if (IsUnavailable(report)) return End(absl::UnavailableError(report.message()));
    --outcomes_;
    forwarding_bytes_ -= sent[index].second;
    Acknowledge(sent[index].first, report);
    Changed();
  });
}

void Worker::Forget(const LeaseKey& lease) {
  const auto held = held_.find(lease);
  if (held == held_.end()) return;
  DropCalls(held->second);
  held_.erase(held);
}

void Worker::Acknowledge(const LeaseKey& lease, const v1::Report& report) {
  WriteLease(lease, *receipt_.mutable_lease());
  receipt_.set_refusal(report.message());
  responses_.Add(v1::WorkResponse::kReceiptsFieldNumber, receipt_);
}

void Worker::TakeCall(v1::Call call) {
  const std::optional<LeaseKey> key = KeyOf(call.lease());
  const auto found = key.has_value() ? held_.find(*key) : held_.end();
  if (found == held_.end() || found->second.revoked) {
    return Answer(call.lease(), call.number(),
                  Refusal(absl::AbortedError("the worker does not hold the caller's lease")));
  }
  if (calls_ >= kMaxCalls) {
    return Answer(call.lease(), call.number(),
                  Refusal(absl::ResourceExhaustedError(absl::StrCat(
                      "the worker is at its limit of ", kMaxCalls, " calls in progress"))));
  }
  Held& held = found->second;
  held.place.SetWaiting(true);
  const uint64_t id = next_call_++;
  Call& pending = held.calls[id];
  pending.number = call.number();
  pending.bytes = kRequestBytes + call.ByteSizeLong();
  ++calls_;
  forwarding_bytes_ += pending.bytes;
  pending.errand.emplace(
      broker_.loop(), broker_.router(),
      [this, &held, id](internal::Reply& reply, bool last) { OnCallReply(held, id, reply, last); });
  internal::Request request;
  *request.mutable_call() = std::move(call);
  pending.errand->Send(request);
}

void Worker::OnCallReply(Held& held, uint64_t id, internal::Reply& reply, bool last) {
  // That is no answer. On its next stream the worker makes the call again, which is safe.
  if (IsUnavailable(reply.report())) return End(absl::UnavailableError(reply.report().message()));
  Call& call = held.calls.at(id);
  if (reply.has_submission()) {
    internal::Request request;
    request.set_allocated_submit(reply.release_submission());
    request.mutable_submit()->set_wait(true);
    return call.errand->Send(request);
  }
  forwarding_bytes_ -= std::exchange(call.bytes, 0);
  if (last) {
    Answer(LeaseOf(held.lease), call.number, std::move(*reply.mutable_report()));
    held.calls.erase(id);
    --calls_;
    held.place.SetWaiting(!held.calls.empty());
  }
  Changed();
}

void Worker::Answer(const v1::Lease& lease, uint32_t number, v1::Report report) {
  v1::Answer answer;
  *answer.mutable_lease() = Echo(lease);
  answer.set_number(number);
  *answer.mutable_report() = std::move(report);
  responses_.Add(v1::WorkResponse::kAnswersFieldNumber, answer);
}

void Worker::DropCalls(Held& held) {
  for (const auto& [id, call] : held.calls) forwarding_bytes_ -= call.bytes;
  calls_ -= held.calls.size();
  held.calls.clear();
}

}  // namespace gyre
