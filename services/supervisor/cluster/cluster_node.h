// Who this node is, and what it knows of the others. A node that never joins a cluster, as on
// SQLite, has no others and a store that is never away.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gyre/internal/cluster.pb.h"
#include "gyre/v1/admin.pb.h"
#include "services/common/node.h"
#include "services/supervisor/cluster/membership.h"

namespace gyre {

// The fleet owns it. Used on the main thread's loop.
class ClusterNode {
 public:
  // Other nodes will connect to `address`. The view and the id are up to date in each callback.
  void Join(Loop& loop, std::string url, absl::Duration lease, std::string address,
            Membership::Callbacks callbacks);
  // Adds who and where this node is, and publishes the report. It must have joined.
  void Report(internal::NodeReport report);
  void Leave(Callback done);

  // It changes when the lease runs out.
  uint32_t id() const { return NodeOf(next_incarnation_); }
  uint64_t next_incarnation() const { return next_incarnation_; }
  uint64_t NewIncarnation() { return next_incarnation_++; }

  // Null unless it has joined.
  const Membership* membership() const { return membership_.get(); }
  bool shared() const { return membership_ != nullptr; }
  bool store_is_away() const { return shared() && !membership_->connected(); }
  // Whether the view takes the latest report into account.
  bool current() const { return !shared() || membership_->current(); }

  const internal::ClusterView& view() const { return view_; }
  // Whether another node can take partitions.
  bool HasOtherSlots() const;
  void AddOtherNodes(internal::Plan& plan) const;
  std::vector<v1::Node> Describe() const;

 private:
  static uint64_t FirstIncarnation();

  uint64_t next_incarnation_ = FirstIncarnation();
  std::string address_;
  internal::ClusterView view_;
  std::unique_ptr<Membership> membership_;
};

}  // namespace gyre
