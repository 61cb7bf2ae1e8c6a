#include "tests/simulation/workflow_client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"
#include "tests/simulation/keys.h"

namespace gyre::simulation {
namespace {

constexpr size_t kMaxWorkflows = 6;
constexpr uint64_t kWorkflowsSender = 3000;

size_t SignalsWanted(const SeenWorkflow& workflow) {
  return std::ranges::count_if(workflow.script, [](Move move) {
    return move == Move::kReceive || move == Move::kReceiveInTime || move == Move::kFirst;
  });
}

}  // namespace

void WorkflowClient::Step() {
  if (connection_.Renew()) busy_.clear();
  if (!connection_.open()) return;
  if (workflows_.size() < kMaxWorkflows && world_.Fault(150)) AddWorkflow();
  for (SeenWorkflow& workflow : workflows_) {
    // A late copy of its retry would undo a cancellation.
    if (workflow.status == v1::JOB_STATUS_FAILED) {
      workflow.cancel_after_ns = world_.now_ns() + kCopiesArriveNs;
    }
    if (workflow.over() || busy_.contains(workflow.name) || !world_.OneIn(20)) continue;
    const JobId id = ParseJobId(workflow.id).value_or(0);
    internal::Request request;
    if (id == 0) {
      Submit(workflow);
    } else if (workflow.status == v1::JOB_STATUS_FAILED) {
      request.set_retry(id);
      Look(workflow, request);
    } else if (world_.now_ns() > workflow.cancel_after_ns && world_.Fault(100)) {
      workflow.cancelling = true;
      request.set_cancel(id);
      request.set_force(world_.OneIn(3));
      Look(workflow, request);
    } else if (workflow.signals < SignalsWanted(workflow) && world_.OneIn(3)) {
      Signal(workflow);
    } else {
      request.set_get(id);
      Look(workflow, request);
    }
  }
}

void WorkflowClient::AddWorkflow() {
  SeenWorkflow& workflow = workflows_.emplace_back();
  workflow.sequence = workflows_.size() - 1;
  workflow.name = absl::StrCat("workflow", workflows_.size());
  workflow.key = KeyInUse(world_, kWorkflowKind);
  workflow.group = cluster_.AnyGroup();
  workflow.tally_key = KeyInUse(world_, kTallyKind);
  workflow.restarts = world_.OneIn(4);
  for (int64_t count = 2 + world_.Below(8); count > 0; --count) {
    const auto move = static_cast<Move>(world_.Below(static_cast<int>(Move::kSignalItself) + 1));
    // A job that has failed would expire before it is retried.
    workflow.script.push_back(
        move == Move::kStepThatFailsOnce && cluster_.has_expiry() ? Move::kStep : move);
  }
}

void WorkflowClient::Ask(SeenWorkflow& workflow, const internal::Request& request,
                         ClientGuest::Then then) {
  busy_.insert(workflow.name);
  connection_.Ask(request, [this, &workflow, then = std::move(then)](const internal::Reply& reply) {
    busy_.erase(workflow.name);
    then(reply);
  });
}

void WorkflowClient::Submit(SeenWorkflow& workflow) {
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  job.set_kind(kWorkflowKind);
  job.set_key(workflow.key);
  job.set_group(workflow.group);
  job.set_payload(workflow.name);
  job.set_idempotency_key(workflow.name);
  // That key expires with a cancelled job, and a late copy would then start the workflow again.
  if (cluster_.has_expiry()) {
    request.mutable_submit()->mutable_token()->set_sender(kWorkflowsSender);
    request.mutable_submit()->mutable_token()->set_sequence(workflow.sequence);
  }
  Ask(workflow, request, [&workflow](const internal::Reply& reply) {
    if (!reply.report().has_job()) Violation(workflow.name + " got: " + reply.report().message());
    workflow.id = reply.report().job().id();
  });
}

void WorkflowClient::Signal(SeenWorkflow& workflow) {
  internal::Request request;
  request.mutable_signal()->set_id(workflow.id);
  request.mutable_signal()->set_name("go");
  request.mutable_signal()->set_payload(absl::StrCat(workflow.signals));
  request.mutable_signal()->set_idempotency_key(absl::StrCat(workflow.signals));
  Ask(workflow, request, [&workflow](const internal::Reply& reply) {
    if (reply.report().code() == 0) ++workflow.signals;
  });
}

void WorkflowClient::Look(SeenWorkflow& workflow, const internal::Request& request) {
  Ask(workflow, request, [this, &workflow](const internal::Reply& reply) {
    const absl::Status status = StatusOf(reply.report());
    Trace(absl::StrCat(workflow.name, " has the status ", reply.report().job().status(), " ",
                       reply.report().job().waiting_for(), status.message()));
    if (absl::IsNotFound(status) && workflow.cancelling && cluster_.has_expiry()) {
      workflow.status = v1::JOB_STATUS_CANCELLED;
    } else if (status.ok() || absl::IsFailedPrecondition(status)) {
      workflow.status = reply.report().job().status();
    } else {
      Violation(absl::StrCat(workflow.name, " got: ", status.message()));
    }
  });
}

}  // namespace gyre::simulation
