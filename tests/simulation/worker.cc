#include "tests/simulation/worker.h"

#include "absl/strings/str_cat.h"

namespace gyre::simulation {

void CheckDelayed(const v1::Assignment& assignment, const v1::JobSpec& submitted) {
  if (assignment.delayed() != (submitted.has_debounce() || submitted.delay().nanos() > 0)) {
    Violation("the assignment of " + assignment.payload() + " is wrong about its delay");
  }
}

void WorkerProcess::Step() {
  const int64_t now_ns = world_.now_ns();
  if (world_.Fault(1500)) silent_until_ns_ = now_ns + world_.Below(400 * kMs);
  if (now_ns < silent_until_ns_) return;
  if (connection_.Renew()) Greet();
  v1::WorkRequest batch;
  for (auto& [lease, attempt] : attempts_) {
    if (!attempt.notes.empty()) {
      *batch.add_notes() = attempt.notes.front();
      // As when the router sends them again to a new owner.
      if (!world_.Fault(4)) attempt.notes.pop_front();
    }
    if (attempt.done_ns > now_ns || (attempt.sent && !world_.Fault(20))) continue;
    if (attempt.awaits != nullptr && !*attempt.awaits) continue;
    if (attempt.kills) return Die();
    attempt.sent = true;
    *batch.add_outcomes() = attempt.outcome;
  }
  connection_.Send(batch);
}

void WorkerProcess::Die() {
  Trace("a worker is killed by its job");
  connection_.Close();
  attempts_.clear();
  silent_until_ns_ = world_.now_ns() + world_.Below(20 * kMs);
}

void WorkerProcess::Greet() {
  v1::WorkRequest first;
  Introduce(first);
  for (auto& [lease, attempt] : attempts_) {
    *first.mutable_hello()->add_held() = attempt.outcome.lease();
    attempt.sent = false;
  }
  connection_.Send(first);
}

void WorkerProcess::Take(const v1::WorkResponse& batch) {
  for (const v1::Receipt& receipt : batch.receipts()) {
    const auto attempt = attempts_.extract({receipt.lease().job(), receipt.lease().number()});
    if (!attempt.empty() && attempt.mapped().revoked && receipt.refusal().empty()) {
      Violation("a lease of " + receipt.lease().job() + " was revoked while it was in force");
    }
  }
  for (const v1::Revocation& revocation : batch.revocations()) {
    const auto attempt = attempts_.find({revocation.lease().job(), revocation.lease().number()});
    if (attempt != attempts_.end()) attempt->second.revoked = true;
  }
  for (const v1::Assignment& assignment : batch.assignments()) {
    const v1::Lease& lease = assignment.lease();
    Trace(absl::StrCat(assignment.payload(), " is leased as ", lease.number()));
    Attempt& attempt = attempts_[{lease.job(), lease.number()}];
    *attempt.outcome.mutable_lease() = lease;
    Begin(assignment, attempt);
  }
}

}  // namespace gyre::simulation
