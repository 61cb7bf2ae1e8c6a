#include "services/supervisor/cluster/cluster_node.h"

#include <algorithm>
#include <utility>

#include "absl/random/random.h"
#include "services/common/node.h"
#include "services/common/version.h"

namespace gyre {

uint64_t ClusterNode::FirstIncarnation() {
  return absl::Uniform<uint64_t>(absl::BitGen(), 1, uint64_t{1} << 31) << 32 | 1;
}

void ClusterNode::Join(Loop& loop, std::string url, absl::Duration lease, std::string address,
                       Membership::Callbacks callbacks) {
  address_ = std::move(address);
  callbacks.on_renewed = [this, then = std::move(callbacks.on_renewed)](
                             const internal::ClusterView* news, bool reconnected) mutable {
    if (news != nullptr) view_ = *news;
    then(news, reconnected);
  };
  callbacks.on_lapsed = [this, then = std::move(callbacks.on_lapsed)]() mutable {
    next_incarnation_ = FirstIncarnation();
    view_.Clear();
    then();
  };
  membership_ = std::make_unique<Membership>(loop, std::move(url), lease, std::move(callbacks));
}

void ClusterNode::Report(internal::NodeReport report) {
  report.set_id(id());
  report.set_address(address_);
  report.set_version(std::string(kVersion));
  report.set_next_incarnation(next_incarnation_);
  membership_->Report(std::move(report));
}

void ClusterNode::Leave(Callback done) {
  if (!shared()) return done();
  membership_->Leave(std::move(done));
}

bool ClusterNode::HasOtherSlots() const {
  return std::ranges::any_of(view_.nodes(), [this](const internal::NodeReport& other) {
    return other.id() != id() && !other.slots().empty();
  });
}

void ClusterNode::AddOtherNodes(internal::Plan& plan) const {
  if (!shared()) return;
  plan.set_shared(true);
  plan.set_cluster_key(view_.key());
  *plan.mutable_dead() = view_.dead();
  for (const internal::NodeReport& other : view_.nodes()) {
    if (other.id() == id()) continue;
    for (const uint64_t incarnation : other.ready()) {
      internal::Member& member = *plan.add_members();
      member.set_incarnation(incarnation);
      // A node that is stopping has closed its port.
      if (!other.stopping()) member.set_address(other.address());
    }
    plan.mutable_deaths()->MergeFrom(other.deaths());
  }
}

std::vector<v1::Node> ClusterNode::Describe() const {
  std::vector<v1::Node> nodes;
  for (const internal::NodeReport& report : view_.nodes()) {
    v1::Node& entry = nodes.emplace_back();
    entry.set_address(report.address());
    entry.set_version(report.version());
    entry.set_kernels(report.slots_size());
    entry.set_partitions(std::ranges::count(view_.assignment().slots(), report.id(), NodeOf));
    entry.set_self(report.id() == id());
    entry.set_stopping(report.stopping());
  }
  std::ranges::sort(nodes, {}, &v1::Node::address);
  return nodes;
}

}  // namespace gyre
