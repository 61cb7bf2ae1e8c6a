#include "tests/simulation/rewinder.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {

Task<Result> Rewinder::NextValue() { co_return absl::StrCat(++last_value_); }

Task<Result> Rewinder::Serve(Job& job) {
  const Result first = co_await job.Step("first", NextValue());
  if (!first.ok()) co_return first;
  if (first_step_.empty()) first_step_ = *first;
  if (first_step_ != *first) Violation("a rewind forgot an earlier step");
  const Result second = co_await job.Step("second", NextValue());
  const Result signal = co_await job.Receive("end");
  co_return signal.ok() ? second : signal;
}

void Rewinder::Act() {
  if (id_.empty()) {
    internal::Request request;
    v1::JobSpec& job = *request.mutable_submit()->mutable_job();
    job.set_kind(kRewoundKind);
    job.set_key(key_);
    job.set_idempotency_key(key_);
    return Ask(request, [this](const internal::Reply& reply) {
      RequireOk(reply, "a workflow");
      id_ = reply.report().job().id();
    });
  }
  if (world_.Fault(100)) return Rewind();
  // A rewind that came after the signal would not give that back.
  if (world_.calm && !ended_ && world_.now_ns() > last_rewind_ns_ + kCopiesArriveNs) End();
}

void Rewinder::Rewind() {
  internal::Request request;
  request.mutable_rewind()->set_id(id_);
  request.mutable_rewind()->set_to("second");
  request.set_nonce(1 + world_.Below(INT64_MAX));
  // It is refused while there is no such entry.
  Ask(request, [this, sent_after = last_value_](const internal::Reply& reply) {
    if (reply.report().code() == 0) rewound_after_ = sent_after;
    last_rewind_ns_ = world_.now_ns();
  });
}

void Rewinder::End() {
  internal::Request request;
  request.mutable_head()->set_kind(kRewoundKind);
  request.mutable_head()->set_key(key_);
  Ask(request, [this](const internal::Reply& head) {
    if (head.report().job().id() != id_) Violation("a waiting workflow lost its actor's turn");
    internal::Request signal;
    signal.mutable_signal()->set_id(id_);
    signal.mutable_signal()->set_name("end");
    signal.mutable_signal()->set_idempotency_key("end");
    Ask(signal, [this](const internal::Reply&) { ended_ = true; });
  });
}

void Rewinder::Check(const History::Ask& ask) {
  internal::Request request;
  request.mutable_tree()->set_id(id_);
  if (ask(request).tree().nodes_size() != 1) Violation("a workflow's tree is not its own");
  request.set_get(ParseJobId(id_).value_or(0));
  const v1::Job job =
      Poll(ask, request,
           [](const internal::Reply& reply) { return IsFinished(reply.report().job().status()); })
          .report()
          .job();
  if (job.status() != v1::JOB_STATUS_SUCCEEDED) Violation("a rewound job is " + job.DebugString());
  if (std::stoull(job.result()) <= rewound_after_) Violation("a step outlived its rewind");
}

}  // namespace gyre::simulation
