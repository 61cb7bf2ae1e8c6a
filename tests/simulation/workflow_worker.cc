#include "tests/simulation/workflow_worker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {

void WorkflowWorker::Step() {
  const int64_t now_ns = world_.now_ns();
  if (world_.Fault(600)) silent_until_ns_ = now_ns + world_.Below(400 * kMs);
  if (now_ns < silent_until_ns_) return;
  if (world_.Fault(1000)) {
    Trace("a worker of workflows dies");
    connection_.Close();
    held_.clear();
  }
  if (connection_.Renew()) Greet();
  v1::WorkRequest batch;
  for (auto& [lease, held] : held_) {
    if (held.send_ns > now_ns || (held.sent && !world_.Fault(40))) continue;
    held.sent = true;
    batch.MergeFrom(held.attempt.request());
  }
  connection_.Send(batch);
}

void WorkflowWorker::Greet() {
  v1::WorkRequest first;
  first.set_slots(1 + world_.Below(4));
  first.mutable_hello()->add_kinds(kWorkflowKind);
  first.mutable_hello()->set_workflows(true);
  for (auto& [lease, held] : held_) {
    v1::Lease& named = *first.mutable_hello()->add_held();
    named.set_job(lease.first);
    named.set_number(lease.second);
    held.sent = false;
  }
  connection_.Send(first);
}

void WorkflowWorker::Pass(const v1::Lease& lease, absl::FunctionRef<bool(WorkflowAttempt&)> take) {
  const auto held = held_.find({lease.job(), lease.number()});
  if (held == held_.end() || !take(held->second.attempt)) return;
  Trace(absl::StrCat("a workflow asks: ", held->second.attempt.request().ShortDebugString()));
  held->second.sent = false;
  held->second.send_ns = world_.now_ns() + world_.Below(world_.Fault(8) ? 60 * kMs : kMs);
}

void WorkflowWorker::Take(const v1::WorkResponse& batch) {
  for (const v1::Assignment& assignment : batch.assignments()) {
    SeenWorkflow& workflow = *std::ranges::find(workflows_, assignment.key(), &SeenWorkflow::key);
    const v1::Lease& lease = assignment.lease();
    held_.insert({{lease.job(), lease.number()}, {WorkflowAttempt(world_, workflow, assignment)}});
    Pass(lease, [](WorkflowAttempt&) { return true; });
  }
  for (const v1::OperationResult& result : batch.results()) {
    Pass(result.lease(), [&](WorkflowAttempt& attempt) { return attempt.Take(result); });
  }
  for (const v1::Answer& answer : batch.answers()) {
    Pass(answer.lease(), [&](WorkflowAttempt& attempt) { return attempt.Take(answer); });
  }
  for (const v1::Revocation& revocation : batch.revocations()) {
    Pass(revocation.lease(), &WorkflowAttempt::TakeRevocation);
  }
  for (const v1::Receipt& receipt : batch.receipts()) {
    held_.erase({receipt.lease().job(), receipt.lease().number()});
  }
}

}  // namespace gyre::simulation
