// A cluster's list of nodes, in its database. A node is on it for as long as it renews its lease.
//
// It only advises: two nodes that disagree about it lose time, never data, since each commit is
// fenced by its own incarnation's row. No transaction here outlasts one round trip, so a node that
// is paused holds no lock.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/internal/cluster.pb.h"

namespace gyre {

namespace postgres {
class Database;
class Integers;
}  // namespace postgres

// One node's access. Every method blocks; one thread at a time may call them.
class MembershipTable {
 public:
  // Gives the assignment that a view's nodes call for. Every node must come to the same one.
  using Planner = internal::PartitionAssignment (*)(const internal::ClusterView&);

  struct Pulse {
    internal::ClusterView view;
    // By MonotonicNs, and no later than the database has it.
    int64_t lease_until_ns = 0;
    // When another node may next have to be expelled.
    absl::Duration until_an_expiry = absl::InfiniteDuration();
    // Until the next call, this turns readable when there is news or the connection breaks.
    int socket = -1;
    // News came while the view was being read.
    bool outdated = false;
    // The database's URL, with the host that answered first in its list.
    std::string url;
  };

  // The lease is by the database's clock.
  MembershipTable(std::string url, absl::Duration lease, Planner planner);
  ~MembershipTable();

  // Connects if need be, joins or renews, expels the nodes whose leases have run out, and brings
  // the assignment up to date. A report with a new id takes the place of the last. An address of
  // 0.0.0.0 or [::] stands for the one from which the database is reached.
  // ABORTED says that this node has been expelled, and FAILED_PRECONDITION that it is refused.
  absl::StatusOr<Pulse> Beat(internal::NodeReport report);

  absl::Status Leave();

 private:
  void Connect(uint32_t node);
  void Disconnect(const postgres::Integers& incarnations);
  void Join(uint32_t node, const std::string& report);
  void Renew(const std::string& report);
  absl::Duration AllowanceForOthers();
  absl::Duration Expel(absl::Duration allowance);
  internal::ClusterView Read();
  bool Reassign(internal::ClusterView& view);

  std::string url_;
  const absl::Duration lease_;
  const Planner planner_;
  std::unique_ptr<postgres::Database> database_;
  uint32_t node_ = 0;
  // Of the last renewal, and of the first since which there has been no gap between them.
  int64_t renewed_ns_ = 0;
  int64_t steady_since_ns_ = 0;
  bool warned_of_rights_ = false;
  // As they were last stored or read.
  std::string report_;
  std::string assignment_;
};

}  // namespace gyre
