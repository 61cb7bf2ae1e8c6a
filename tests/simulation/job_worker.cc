#include "tests/simulation/job_worker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tests/simulation/notes.h"

namespace gyre::simulation {

void JobWorker::Introduce(v1::WorkRequest& first) {
  first.set_slots(cluster_.has_poison() ? 4 : 2 + 4 * world_.Below(2));
  first.mutable_hello()->add_kinds("work");
  first.mutable_hello()->add_kinds(kWorkersKind);
}

void JobWorker::Begin(const v1::Assignment& assignment, Attempt& attempt) {
  const v1::Lease& lease = assignment.lease();
  uint64_t& last = history_.last_lease[lease.job()];
  last = std::max(last, lease.number());
  attempt.done_ns = world_.now_ns() + world_.Below(world_.Fault(3) ? 60 * kMs : 3 * kMs);
  if (assignment.key().empty()) {
    history_.Ran(assignment.payload(), lease.job());
    const auto job = std::ranges::find(history_.keyless, assignment.payload(),
                                       [](const KeylessJob& each) { return each.spec.payload(); });
    if (job != history_.keyless.end()) CheckDelayed(assignment, job->spec);
    // Neighbours mostly end together, as a range does.
    if (keyless_done_ns_ >= world_.now_ns() && !world_.OneIn(4)) attempt.done_ns = keyless_done_ns_;
    keyless_done_ns_ = attempt.done_ns;
    attempt.outcome.mutable_success()->set_result(
        absl::StrCat(lease.number(), ":", assignment.payload()));
  } else {
    BeginForActor(assignment, attempt);
  }
  if (world_.Fault(8)) attempt.outcome.mutable_failure()->set_error("not this time");
  // Most jobs without keys must stay in their ranges.
  if (!assignment.key().empty() || lease.number() % 8 == 0)
    attempt.notes = PlanNotes(attempt.outcome);
}

void JobWorker::BeginForActor(const v1::Assignment& assignment, Attempt& attempt) {
  SeenActor& actor = history_.ActorOf(assignment.kind(), assignment.key());
  actor.states_seen.insert(assignment.state());
  CheckDelayed(assignment, actor.jobs.front().spec);

  if (world_.now_ns() < actor.busy_until_ns) {
    Violation("guarantee 2: " + assignment.payload() + " began beside an attempt that overran");
  }

  const Nature nature = NatureOf(assignment.payload());
  attempt.kills = IsPoison(nature);
  if (nature == Nature::kSlow) attempt.done_ns += kSlowNs;
  if (nature == Nature::kOverrunning && assignment.attempt() == 1) {
    actor.busy_until_ns = attempt.done_ns += kSlowNs;
  }
  v1::Success& success = *attempt.outcome.mutable_success();
  success.set_state(assignment.state() + assignment.payload());
  success.set_result(absl::StrCat(assignment.lease().number(), ":", success.state()));
  success.add_events(assignment.payload());
  v1::JobSpec& follow_up = *success.add_follow_ups();
  follow_up.set_kind("log");
  follow_up.set_key(actor.log_key);
  follow_up.set_payload(assignment.payload());
}

}  // namespace gyre::simulation
