#include <algorithm>
#include <utility>

#include "services/common/version.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {

void Fleet::JoinCluster(std::string address) {
  address_ = std::move(address);
  Membership::Callbacks callbacks{
      .on_renewed = [this](const auto* news, bool reconnected) { OnRenewed(news, reconnected); },
      .on_lapsed = [this] { OnLapsed(); },
      .on_refused =
          [this](const absl::Status& why) { OnStartFailed(0, std::string(why.message())); }};
  membership_ = std::make_unique<Membership>(loop_, options_.kernel.store(), std::move(callbacks));
}

void Fleet::HandOverLink(uint64_t incarnation, Fd socket) {
  const auto kernel = kernels_.find(incarnation);
  if (kernel == kernels_.end() || kernel->second.address.empty()) return;
  internal::ToKernel message;
  message.mutable_link();
  kernel->second.process->Send(message, std::move(socket));
}

std::vector<v1::Node> Fleet::DescribeCluster() const {
  std::vector<v1::Node> nodes;
  for (const internal::NodeReport& report : view_.nodes()) {
    v1::Node& entry = nodes.emplace_back();
    entry.set_address(report.address());
    entry.set_version(report.version());
    entry.set_kernels(report.slots_size());
    entry.set_partitions(std::ranges::count(view_.assignment().slots(), report.id(),
                                            [](uint64_t slot) { return slot >> 32; }));
    entry.set_self(report.id() == node());
    entry.set_stopping(report.stopping());
  }
  std::ranges::sort(nodes, {}, &v1::Node::address);
  return nodes;
}

void Fleet::OnRenewed(const internal::ClusterView* news, bool reconnected) {
  for (auto& [id, kernel] : kernels_) {
    if (id >> 32 == node()) kernel.process->SetLease(membership_->lease_until_ns());
  }
  if (reconnected) {
    // The kernels that died meanwhile were not to blame.
    for (Slot& slot : slots_) {
      slot.backoff = {};
      slot.start_at_ns = 0;
      slot.failing = false;
    }
  }
  if (news != nullptr) {
    view_ = *news;
    placement_ = PlacementOf(view_.assignment());
    plan_outdated_ = true;
  }
  Reconcile();
}

void Fleet::OnLapsed() {
  for (auto& [id, kernel] : kernels_) {
    SetStage(kernel, Stage::kExiting);
    kernel.process->Kill("because the node's lease had run out");
  }
  for (Slot& slot : slots_) {
    if (slot.serving != nullptr) CountRestart(slot, RestartReason::kError);
    slot = {.has_served = slot.has_served, .restarts = slot.restarts};
    NoteFailure(slot, "the node's lease ran out");
  }
  next_incarnation_ = FirstIncarnation();
  view_.Clear();
  placement_ = {};
  plan_outdated_ = true;
  Reconcile();
}

internal::NodeReport Fleet::MakeReport() const {
  internal::NodeReport report;
  report.set_id(node());
  report.set_address(address_);
  report.set_version(std::string(kVersion));
  report.set_next_incarnation(next_incarnation_);
  for (const auto& [id, kernel] : kernels_) {
    report.add_living(id);
    if (!kernel.address.empty()) report.add_ready(id);
  }
  for (const uint32_t slot : placed_slots_) {
    internal::PlacedSlot& placed = *report.add_slots();
    placed.set_slot(slot);
    if (slots_[slot].serving != nullptr) placed.set_incarnation(slots_[slot].serving->id);
  }
  report.mutable_deaths()->Assign(deaths_.begin(), deaths_.end());
  report.set_stopping(stopping_);
  return report;
}

void Fleet::AddOtherNodes(internal::Plan& plan) const {
  plan.set_shared(true);
  plan.set_cluster_key(view_.key());
  *plan.mutable_dead() = view_.dead();
  for (const internal::NodeReport& other : view_.nodes()) {
    if (other.id() == node()) continue;
    for (const uint64_t incarnation : other.ready()) {
      internal::Member& member = *plan.add_members();
      member.set_incarnation(incarnation);
      // A node that is stopping has closed its port.
      if (!other.stopping()) member.set_address(other.address());
    }
    plan.mutable_deaths()->MergeFrom(other.deaths());
  }
}

bool Fleet::HasOtherSlots() const {
  return std::ranges::any_of(view_.nodes(), [this](const internal::NodeReport& other) {
    return other.id() != node() && !other.slots().empty();
  });
}

}  // namespace gyre
