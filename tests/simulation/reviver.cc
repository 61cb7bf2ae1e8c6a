#include "tests/simulation/reviver.h"

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"

namespace gyre::simulation {

Task<Result> Reviver::ServeParent(Job& job) {
  const NewJob child{.kind = kOffspringKind, .key = child_key_, .payload = job.payload()};
  const absl::StatusOr<ChildJob> spawned = co_await job.Spawn(child, {.name = "child"});
  if (!spawned.ok()) co_return spawned.status();
  co_return co_await job.Join(*spawned);
}

Task<Result> Reviver::ServeChild(Job& job) {
  if (!world_.calm) co_return Snooze(absl::Milliseconds(200));
  job.SetState(std::string(job.state()).append(job.payload()));
  co_return "";
}

void Reviver::Act() {
  if (succeeded_ || !world_.OneIn(40)) return;
  if (id_ == 0) return Submit();
  internal::Request request;
  if (world_.Fault(3)) {
    request.set_cancel(id_);
    request.set_force(world_.OneIn(2));
  } else {
    world_.OneIn(2) ? request.set_retry(id_) : request.set_get(id_);
  }
  Ask(request, [this](const internal::Reply& reply) { OnReport(reply.report()); });
}

void Reviver::Submit() {
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  job.set_kind(kParentKind);
  job.set_key(key_);
  job.set_payload(absl::StrCat("[", ++parents_, "]"));
  job.set_idempotency_key(job.payload());
  Ask(request, [this](const internal::Reply& reply) {
    id_ = ParseJobId(reply.report().job().id()).value_or(0);
  });
}

void Reviver::OnReport(const v1::Report& report) {
  Trace("the parent's client hears: " + report.ShortDebugString());
  succeeded_ = report.job().status() == v1::JOB_STATUS_SUCCEEDED;
  if (!absl::IsNotFound(StatusOf(report))) return;
  if (!cluster_.has_expiry()) Violation("guarantee 1: a parent is gone");
  id_ = 0;
}

void Reviver::Check(const History::Ask& ask) {
  const std::string ran = ask(StateRequest(kOffspringKind, child_key_)).actor().state();
  const std::string last = absl::StrCat("[", parents_, "]");
  if (ran.find(last) == std::string::npos || ran.find(last) != ran.rfind(last)) {
    Violation(absl::StrCat("guarantee 3: the child of ", last, " took effect as ", ran));
  }
}

}  // namespace gyre::simulation
