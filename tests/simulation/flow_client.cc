#include "tests/simulation/flow_client.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"

namespace gyre::simulation {
namespace {

constexpr size_t kMaxFlows = 6;

size_t SignalsWanted(const Flow& flow) {
  return std::ranges::count_if(flow.script, [](Move move) {
    return move == Move::kReceive || move == Move::kReceiveInTime || move == Move::kFirst;
  });
}

}  // namespace

void FlowClient::Step() {
  if (!stream_.has_value() || !stream_->kernel_lives() || aborted_ || world_.Fault(400)) {
    stream_.reset();
    aborted_ = false;
    busy_.clear();
    Kernel* const kernel = cluster_.Any();
    if (kernel == nullptr) return;
    stream_.emplace(cluster_, *kernel, [this](Kernel& host, const SendBack& back) {
      return std::make_shared<ClientGuest>(host.router(), back, aborted_);
    });
  }
  if (flows_.size() < kMaxFlows && world_.Fault(150)) AddFlow();
  for (Flow& flow : flows_) {
    if (flow.over() || busy_.contains(flow.name) || !world_.OneIn(20)) continue;
    const JobId id = ParseJobId(flow.id).value_or(0);
    internal::Request request;
    if (id == 0) {
      Submit(flow);
    } else if (flow.status == v1::JOB_STATUS_FAILED) {
      request.set_retry(id);
      Look(flow, request);
    } else if (world_.Fault(100)) {
      flow.cancelling = true;
      request.set_cancel(id);
      request.set_force(world_.OneIn(3));
      Look(flow, request);
    } else if (flow.signals < SignalsWanted(flow) && world_.OneIn(3)) {
      Signal(flow);
    } else {
      request.set_get(id);
      Look(flow, request);
    }
  }
}

void FlowClient::AddFlow() {
  Flow& flow = flows_.emplace_back();
  flow.name = absl::StrCat("flow", flows_.size());
  flow.key = new_key_(kFlowKind);
  flow.tally_key = new_key_(kTallyKind);
  flow.restarts = world_.OneIn(4);
  for (int64_t count = 2 + world_.Below(8); count > 0; --count) {
    const auto move = static_cast<Move>(world_.Below(static_cast<int>(Move::kSignalItself) + 1));
    // A job that has failed would expire before it is retried.
    flow.script.push_back(move == Move::kStepThatFailsOnce && cluster_.has_expiry() ? Move::kStep
                                                                                    : move);
  }
}

void FlowClient::Ask(Flow& flow, const internal::Request& request, ClientGuest::Then then) {
  if (!stream_.has_value()) return;
  busy_.insert(flow.name);
  const auto take = [this, &flow, then = std::move(then)](const internal::Reply& reply) {
    if (reply.more()) return;
    busy_.erase(flow.name);
    then(reply);
  };
  stream_->Send([request, take](ClientGuest& guest) { guest.Ask(request, take); });
}

void FlowClient::Submit(Flow& flow) {
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  job.set_kind(kFlowKind);
  job.set_key(flow.key);
  job.set_payload(flow.name);
  job.set_idempotency_key(flow.name);
  Ask(flow, request, [&flow](const internal::Reply& reply) {
    if (!reply.report().has_job()) Violation(flow.name + " got: " + reply.report().message());
    flow.id = reply.report().job().id();
  });
}

void FlowClient::Signal(Flow& flow) {
  internal::Request request;
  request.mutable_signal()->set_id(flow.id);
  request.mutable_signal()->set_name("go");
  request.mutable_signal()->set_payload(absl::StrCat(flow.signals));
  request.mutable_signal()->set_idempotency_key(absl::StrCat(flow.signals));
  Ask(flow, request, [&flow](const internal::Reply& reply) {
    if (reply.report().code() == 0) ++flow.signals;
  });
}

void FlowClient::Look(Flow& flow, const internal::Request& request) {
  Ask(flow, request, [this, &flow](const internal::Reply& reply) {
    const absl::Status status = StatusOf(reply.report());
    Trace(absl::StrCat(flow.name, " has the status ", reply.report().job().status(), " ",
                       reply.report().job().waiting_for(), status.message()));
    if (absl::IsNotFound(status) && flow.cancelling && cluster_.has_expiry()) {
      flow.status = v1::JOB_STATUS_CANCELLED;
    } else if (status.ok() || absl::IsFailedPrecondition(status)) {
      flow.status = reply.report().job().status();
    } else {
      Violation(absl::StrCat(flow.name, " got: ", status.message()));
    }
  });
}

}  // namespace gyre::simulation
