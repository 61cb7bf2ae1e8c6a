#include "tests/simulation/flow_control.h"

#include <algorithm>
#include <utility>

#include "kernel/sleep.h"
#include "services/protocol/times.h"

namespace gyre::simulation {
namespace {

SnoozeScope ScopeFor(v1::SnoozeScope scope) {
  if (scope == v1::SNOOZE_SCOPE_GROUP) return SnoozeScope::kGroup;
  return scope == v1::SNOOZE_SCOPE_KIND ? SnoozeScope::kKind : SnoozeScope::kJob;
}

}  // namespace

FlowControl::FlowControl(Cluster& cluster, Disk& disk, RunUntil run_until, History::Ask ask)
    : world_(cluster.world()),
      run_until_(std::move(run_until)),
      ask_(std::move(ask)),
      ledger_(world_),
      clocks_(cluster),
      referee_(cluster, ledger_, clocks_),
      tenants_(world_, ledger_, referee_, clocks_),
      operator_(cluster, referee_),
      client_(cluster, ledger_, tenants_),
      probes_(cluster, ledger_, referee_, tenants_, client_, run_until_) {
  for (int i = 0; i < 2; ++i) workers_.emplace_back(cluster, tenants_);
  cluster.after_turn = [this](const Kernel& kernel) { referee_.AfterTurn(kernel); };
  disk.observers.emplace_back([this](std::string_view commit) {
    ledger_.Take(commit);
    tenants_.Watch();
  });
}

void FlowControl::Step() {
  clocks_.Sample();
  operator_.Step();
  client_.Step();
  for (TenantWorker& worker : workers_) worker.Step();
  if (!has_held_jobs_ && operator_.holds()) SubmitHeld();
}

void FlowControl::SubmitHeld() {
  has_held_jobs_ = true;
  for (const char* kind : kTenantKinds) {
    v1::JobSpec job = JobOf(kind, kHeldGroup);
    // Its wait must not count as running time.
    job.mutable_timeout()->set_seconds(1);
    for (int i = 0; i < 2; ++i) client_.Submit(job, Conduct::kQuick);
    job.mutable_expire_after()->set_nanos(500 * kMs);
    client_.Submit(job, Conduct::kQuick);
  }
}

Task<Result> FlowControl::Observe(Job& job, Task<Result> handler) {
  const auto running = referee_.OnHandler(ParseJobId(job.id()).value_or(0));
  co_return co_await std::move(handler);
}

Task<Result> FlowControl::Serve(Job& job) {
  const TenantAttempt plan = tenants_.Begin(job.id(), job.payload());
  if (plan.takes_ns >= kMs) co_await Sleep(absl::Nanoseconds(plan.takes_ns));
  while (plan.stays && !tenants_.lets_go) co_await Sleep(absl::Milliseconds(5));
  if (!plan.failure.has_value()) co_return "";
  if (!plan.failure->has_retry_after()) co_return absl::InternalError(plan.failure->error());
  co_return Snooze(ToDuration(plan.failure->retry_after()), ScopeFor(plan.failure->snooze()));
}

void FlowControl::EndPauses() {
  AwaitOperator();
  // For the last late copy of a change.
  run_until_([this, end_ns = world_.now_ns() + 300 * kMs] { return world_.now_ns() >= end_ns; });
  if (!has_held_jobs_) Violation("the hold on a group was never confirmed");
  operator_.Resume();
  AwaitOperator();
}

void FlowControl::Probe() {
  AwaitJobs(/*all=*/false);
  probes_.Run();
}

void FlowControl::Check() {
  operator_.Release();
  AwaitOperator();
  AwaitJobs(/*all=*/true);
  referee_.CheckRates();
  tenants_.Check();
}

void FlowControl::AwaitOperator() {
  if (!run_until_([this] { return operator_.idle(); })) Violation("a change was never answered");
}

void FlowControl::AwaitJobs(bool all) {
  const auto find_unfinished = [&] {
    return std::ranges::find_if(ledger_.unfinished(), [&](JobId id) {
      const v1::JobSpec& job = ledger_.job(id).spec;
      return all || job.group() != kHeldGroup || job.has_expire_after();
    });
  };
  const auto answered = [this] {
    return std::ranges::count(client_.open(), 0, &TenantSubmission::id) == 0;
  };
  if (!run_until_(answered)) Violation("a submission was never answered");
  if (run_until_([&] { return find_unfinished() == ledger_.unfinished().end(); })) return;
  internal::Request why;
  why.set_why(*find_unfinished());
  Violation(ledger_.job(why.why()).name() + " never finished: " + ask_(why).ShortDebugString());
}

}  // namespace gyre::simulation
