#include "tests/simulation/operator.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "services/protocol/flow_keys.h"
#include "services/protocol/flow_requests.h"
#include "services/protocol/reports.h"
#include "services/protocol/times.h"
#include "tests/simulation/tenants.h"
#include "tests/simulation/workflow.h"

namespace gyre::simulation {
namespace {

// After this long a change is answered, whether or not every kernel has confirmed it.
constexpr int64_t kConfirmWithinNs = 1000 * kMs;

constexpr std::array kLimitNames = {"first", "second", "third"};
constexpr std::array kOtherKinds = {"work",        "relay",       kWorkersKind,
                                    kHandlersKind, kWorkflowKind, kTallyKind};

void SetRate(v1::Limit& limit, uint64_t starts, absl::Duration period) {
  limit.mutable_rate()->set_starts(starts);
  SetDuration(*limit.mutable_rate()->mutable_period(), period);
}

// Each has one of the tenants' kinds, so that it can be probed. None has two of the others, since a
// workflow and the job that it calls could then wait for each other.
v1::Limit AnyLimit(World& world) {
  v1::Limit limit;
  const int64_t first = world.Below(2);
  limit.add_kinds(kTenantKinds[first]);
  if (world.OneIn(2)) limit.add_kinds(kTenantKinds[1 - first]);
  if (world.OneIn(8)) {
    limit.set_group(kSlowGroup);
    SetRate(limit, 2 + world.Below(4), absl::Seconds(1));
    limit.set_burst(1 + world.Below(8));
    return limit;
  }
  if (world.OneIn(2)) limit.add_kinds(world.OneOf(kOtherKinds));
  if (world.OneIn(3)) {
    limit.set_group(world.OneOf(kGroups));
  } else if (world.OneIn(2)) {
    limit.set_each_group(true);
  }
  const int64_t shape = world.Below(5);
  if (shape != 0) limit.set_concurrency(1 + world.Below(4));
  if (shape > 1) return limit;
  SetRate(limit, 30 + world.Below(70), absl::Seconds(1));
  if (world.OneIn(2)) limit.set_burst(2 + world.Below(8));
  return limit;
}

bool SaysUnconfirmed(const internal::FlowChanged& changed) {
  return std::ranges::any_of(changed.warnings(), [](const std::string& warning) {
    return absl::StrContains(warning, "has not confirmed");
  });
}

std::string KeyOf(const v1::Selection& selection) {
  return selection.has_group() ? FlowKey(FlowRowType::kPause, selection.kind(), selection.group())
                               : FlowKey(FlowRowType::kPause, selection.kind());
}

}  // namespace

Operator::Operator(Cluster& cluster, Referee& referee)
    : cluster_(cluster), world_(cluster.world()), referee_(referee) {
  internal::FlowChange hold;
  if (world_.OneIn(2)) {
    hold.mutable_pause()->set_group(kHeldGroup);
    hold_key_ = KeyOf(hold.pause());
  } else {
    v1::Limit& limit = *hold.mutable_set_limit();
    limit.set_name("daily");
    for (const char* kind : kTenantKinds) limit.add_kinds(kind);
    limit.set_group(kHeldGroup);
    SetRate(limit, 1, absl::Hours(24));
    hold_key_ = FlowKey(FlowRowType::kLimit, limit.name());
  }
  Change(hold_key_, hold);
  for (const char* name : kLimitNames) {
    if (!world_.OneIn(3)) SetLimit(name);
  }
}

bool Operator::holds() const {
  const Setting* const hold = referee_.Current(hold_key_);
  return hold != nullptr && hold->confirmed_ns != kNever;
}

void Operator::Step() {
  if (connection_.Renew()) {
    for (const auto& [key, pending] : pending_) Send(key);
  }
  if (!connection_.open() || world_.calm) return;
  if (world_.OneIn(world_.lull ? 1000 : 200)) ChangeAnything();
  if (world_.OneIn(300)) Resume();
}

void Operator::ChangeAnything() {
  const std::string name = world_.OneOf(kLimitNames);
  v1::Selection selection;
  internal::FlowChange change;
  switch (world_.Below(9)) {
    case 0:
    case 1:
      return SetLimit(name);
    case 2:
      return Undo(FlowKey(FlowRowType::kLimit, name));
    case 3:
      change.mutable_set_group()->set_group(cluster_.AnyGroup());
      change.mutable_set_group()->set_weight(1 + world_.Below(4));
      return Change(FlowKey(FlowRowType::kGroup, change.set_group().group()), change);
    case 4: {
      v1::KindSettings& settings = *change.mutable_set_kind()->mutable_settings();
      settings.set_kind(world_.OneOf(kOtherKinds));
      SetDuration(*settings.mutable_backoff(), absl::Milliseconds(1 + world_.Below(5)));
      change.mutable_set_kind()->set_clear(world_.OneIn(2));
      return Change(FlowKey(FlowRowType::kKind, settings.kind()), change);
    }
    default:
      if (!world_.OneIn(3)) {
        selection.set_kind(world_.OneIn(2) ? world_.OneOf(kTenantKinds)
                                           : world_.OneOf(kOtherKinds));
      }
      if (world_.OneIn(2)) selection.set_group(cluster_.AnyGroup());
      *change.mutable_pause() = selection;
      return Change(KeyOf(selection), change);
  }
}

void Operator::SetLimit(const std::string& name) {
  internal::FlowChange change;
  *change.mutable_set_limit() = AnyLimit(world_);
  change.mutable_set_limit()->set_name(name);
  Change(FlowKey(FlowRowType::kLimit, name), change);
}

void Operator::Resume() {
  for (const auto& [key, versions] : referee_.settings()) {
    if (key != hold_key_ && TypeOfFlowKey(key) == FlowRowType::kPause) Undo(key);
  }
}

void Operator::Release() { Undo(hold_key_); }

void Operator::Undo(const std::string& key) {
  if (referee_.Current(key) == nullptr) return;
  internal::FlowChange change;
  const std::string name(NameInFlowKey(key));
  if (TypeOfFlowKey(key) == FlowRowType::kLimit) {
    change.set_remove_limit(name);
  } else {
    change.mutable_resume()->set_kind(name);
    if (const auto group = GroupInFlowKey(key))
      change.mutable_resume()->set_group(std::string(*group));
  }
  Change(key, change);
}

void Operator::Change(const std::string& key, const internal::FlowChange& change) {
  if (pending_.insert({key, {change}}).second) Send(key);
}

void Operator::Send(const std::string& key) {
  if (!connection_.open()) return;
  Pending& pending = pending_.at(key);
  Trace("the operator asks: " + pending.change.ShortDebugString());
  pending.sent_ns = world_.now_ns();
  pending.versions = referee_.VersionsOf(key);
  connection_.Ask(RequestFor(pending.change).value(),
                  [this, key](const internal::Reply& reply) { Take(key, reply); });
}

void Operator::Take(const std::string& key, const internal::Reply& reply) {
  const Pending pending = pending_.extract(key).mapped();
  const internal::FlowChange& change = pending.change;
  const absl::Status status = StatusOf(reply.report());
  Trace("the operator has its answer for " + key);
  // An earlier copy may have removed it.
  if (!status.ok() && !(absl::IsNotFound(status) && change.has_remove_limit())) {
    Violation(absl::StrCat("a change of ", key, " got: ", status.message()));
  }
  if (!change.has_set_limit() && !change.has_pause()) return;
  if (referee_.VersionsOf(key) == 0) Violation("a change of " + key + " was answered, not stored");
  // A late copy of an earlier change may have come between.
  const Setting* const current = referee_.Current(key);
  if (current == nullptr || referee_.VersionsOf(key) > pending.versions + 1 ||
      (change.has_set_limit() &&
       current->limit.SerializeAsString() != reply.flow_changed().limit().SerializeAsString())) {
    return;
  }
  const bool is_late = world_.now_ns() - pending.sent_ns >= kConfirmWithinNs;
  is_late&& SaysUnconfirmed(reply.flow_changed()) ? Change(key, change) : referee_.Confirm(key);
}

}  // namespace gyre::simulation
