#include "tests/simulation/workflow_attempt.h"

#include <algorithm>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace gyre::simulation {

WorkflowAttempt::WorkflowAttempt(World& world, SeenWorkflow& workflow,
                                 const v1::Assignment& assignment)
    : world_(world), workflow_(workflow), lease_(assignment.lease()), state_(assignment.history()) {
  if (assignment.payload() != workflow.name + (state_.generation() > 0 ? "+" : "")) {
    Violation(workflow.name + " was assigned with the payload " + assignment.payload());
  }
  if (state_.generation() == (workflow.restarts ? 1 : 0))
    workflow.leases[lease_.number()] = state_.entries();
  Advance();
}

bool WorkflowAttempt::Take(const v1::OperationResult& result) {
  if (request_.operations().empty() || request_.operations(0).number() != result.number()) {
    return false;
  }
  if (result.code() == static_cast<int>(absl::StatusCode::kAborted)) return TakeRevocation();
  if (result.code() != 0) Violation(workflow_.name + " got: " + result.message());
  if (result.suspend()) {
    const v1::Wait wait = request_.operations(0).wait();
    *End().mutable_suspension()->add_waits() = wait;
    return true;
  }
  state_.set_cancelling(result.state().cancelling());
  state_.set_cancelled_at(result.state().cancelled_at());
  const v1::NewEntry& sent = request_.operations(0).record();
  for (v1::Entry entry : result.entries()) {
    if (sent.type() == v1::ENTRY_TYPE_STEP) {
      entry.set_name(sent.name());
      entry.set_occurrence(sent.occurrence());
      entry.set_result(sent.step().result());
    }
    workflow_.Saw(state_.generation(), entry);
    entries_.resize(std::max<size_t>(entries_.size(), entry.position() + 1));
    entries_[entry.position()] = entry;
  }
  Advance();
  return true;
}

bool WorkflowAttempt::Take(const v1::Answer& answer) {
  if (request_.calls().empty() || request_.calls(0).number() != answer.number()) return false;
  if (answer.report().code() != 0) {
    End().mutable_failure()->set_error(answer.report().message());
    return true;
  }
  if (answer.report().job().result() != workflow_.NameOf(move_)) {
    Violation(workflow_.NameOf(move_) + " got the answer " + answer.report().ShortDebugString());
  }
  ++move_;
  Advance();
  return true;
}

bool WorkflowAttempt::TakeRevocation() {
  if (!request_.outcomes().empty()) return false;
  End().mutable_hand_back();
  return true;
}

void WorkflowAttempt::Advance() {
  if (entries_.size() < state_.entries()) return Operate().set_read(entries_.size());
  if (!state_.cancelled_at().empty()) return Undo();
  if (world_.Fault(25)) return End().mutable_failure()->set_error("not this time");
  if (workflow_.restarts && state_.generation() == 0) {
    if (MakeStep("before", false)) End().mutable_success()->set_restart(workflow_.name + "+");
    return;
  }
  for (; move_ < workflow_.script.size(); ++move_) {
    if (!Make(workflow_.script[move_])) return;
  }
  End().mutable_success();
}

void WorkflowAttempt::Undo() {
  if (MakeStep("undo", false)) End().mutable_cancellation();
}

bool WorkflowAttempt::MayBegin() {
  if (!state_.cancelling() || !state_.cancelled_at().empty()) return true;
  Record(v1::ENTRY_TYPE_CANCEL, "cancelled");
  return false;
}

bool WorkflowAttempt::Make(Move move) {
  const std::string name = workflow_.NameOf(move_);
  switch (move) {
    case Move::kStep:
    case Move::kStepThatFailsOnce:
      return MakeStep(name, move == Move::kStepThatFailsOnce);
    case Move::kSleep:
      return MakeWait(v1::ENTRY_TYPE_SLEEP, name, /*timed=*/true);
    case Move::kReceive:
    case Move::kReceiveInTime:
      return MakeWait(v1::ENTRY_TYPE_RECEIVE, "go", move == Move::kReceiveInTime);
    case Move::kFirst:
      return MakeWait(v1::ENTRY_TYPE_FIRST, name, /*timed=*/true);
    case Move::kJoin:
      return Await(children_);
    case Move::kSignalItself:
      return MakeSignal() && MakeWait(v1::ENTRY_TYPE_RECEIVE, "self", /*timed=*/false);
    case Move::kSpawn:
      if (const v1::Entry* child = Find(v1::ENTRY_TYPE_CHILD, name)) {
        children_.push_back(child->position());
        return true;
      }
      if (MayBegin()) *Record(v1::ENTRY_TYPE_CHILD, name).mutable_job() = Tally();
      return false;
    case Move::kCall:
      break;
  }
  request_.Clear();
  v1::Call& call = *request_.add_calls();
  *call.mutable_lease() = lease_;
  call.set_number(calls_++);
  *call.mutable_job() = Tally();
  return false;
}

bool WorkflowAttempt::MakeStep(const std::string& name, bool fails_once) {
  const v1::Entry* entry = Find(v1::ENTRY_TYPE_STEP, name);
  if (entry != nullptr && entry->status() == v1::ENTRY_STATUS_SUCCEEDED) return true;
  if (entry != nullptr && entry->status() == v1::ENTRY_STATUS_FAILED) {
    v1::Failure& failure = *End().mutable_failure();
    failure.set_permanent(true);
    failure.add_causes(entry->position());
    return false;
  }
  if (!MayBegin()) return false;
  v1::NewEntry::Step& step = *Record(v1::ENTRY_TYPE_STEP, name).mutable_step();
  step.set_status(fails_once && entry == nullptr ? v1::ENTRY_STATUS_FAILED
                                                 : v1::ENTRY_STATUS_SUCCEEDED);
  entry != nullptr ? step.set_position(entry->position())
                   : step.set_result(absl::StrCat(lease_.number()));
  return false;
}

bool WorkflowAttempt::MakeWait(v1::EntryType type, const std::string& name, bool timed) {
  if (const v1::Entry* entry = Find(type, name)) return Await({entry->position()});
  if (!MayBegin()) return false;
  v1::NewEntry& wait = Record(type, name);
  if (timed) wait.mutable_delay()->set_nanos(static_cast<int>(world_.Below(40 * kMs)));
  if (type != v1::ENTRY_TYPE_FIRST) return false;
  wait.add_signals("go");
  if (!children_.empty()) wait.add_children(children_.back());
  return false;
}

bool WorkflowAttempt::MakeSignal() {
  if (const v1::Entry* entry = Find(v1::ENTRY_TYPE_SIGNAL, "self")) {
    if (entry->status() == v1::ENTRY_STATUS_FAILED)
      Violation(workflow_.name + ": " + entry->error());
    return Await({entry->position()});
  }
  if (!MayBegin()) return false;
  v1::NewEntry& signal = Record(v1::ENTRY_TYPE_SIGNAL, "self");
  signal.set_to(lease_.job());
  signal.set_payload(absl::StrCat(move_));
  return false;
}

bool WorkflowAttempt::Await(const std::vector<uint32_t>& positions) {
  v1::Wait wait;
  for (const uint32_t position : positions) {
    if (entries_[position].status() == v1::ENTRY_STATUS_PENDING) wait.add_positions(position);
  }
  if (wait.positions().empty()) return true;
  if (!MayBegin()) return false;
  *(world_.OneIn(2) ? Operate().mutable_wait() : End().mutable_suspension()->add_waits()) = wait;
  return false;
}

// The move stands in for the occurrence, since the server only keeps that.
const v1::Entry* WorkflowAttempt::Find(v1::EntryType type, const std::string& name) const {
  const auto entry = std::ranges::find_if(entries_, [&](const v1::Entry& each) {
    return each.type() == type && each.name() == name &&
           (name == "undo" || each.occurrence() == move_);
  });
  return entry == entries_.end() ? nullptr : &*entry;
}

v1::Operation& WorkflowAttempt::Operate() {
  request_.Clear();
  v1::Operation& operation = *request_.add_operations();
  *operation.mutable_lease() = lease_;
  operation.set_number(operations_++);
  return operation;
}

v1::NewEntry& WorkflowAttempt::Record(v1::EntryType type, const std::string& name) {
  v1::NewEntry& entry = *Operate().mutable_record();
  entry.set_type(type);
  entry.set_name(name);
  entry.set_occurrence(move_);
  return entry;
}

v1::Outcome& WorkflowAttempt::End() {
  request_.Clear();
  v1::Outcome& outcome = *request_.add_outcomes();
  *outcome.mutable_lease() = lease_;
  return outcome;
}

v1::JobSpec WorkflowAttempt::Tally() const {
  v1::JobSpec job;
  job.set_kind(kTallyKind);
  job.set_key(workflow_.tally_key);
  job.set_payload(workflow_.NameOf(move_));
  return job;
}

}  // namespace gyre::simulation
