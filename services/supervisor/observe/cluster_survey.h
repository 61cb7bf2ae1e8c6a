// Adds what the other nodes and the kernels say to what the supervisor knows by itself. It asks
// over the links between kernels and not through the database, and waits only so long.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gyre/v1/admin.pb.h"
#include "kernel/task.h"
#include "services/routing/router.h"
#include "services/supervisor/cluster/cluster_node.h"

namespace gyre {

// Used on the main thread's loop. Its arguments must outlive it, and it must outlive its tasks.
class ClusterSurvey {
 public:
  ClusterSurvey(Router& router, const ClusterNode& node) : router_(router), node_(node) {}

  // Each adds the other nodes' to this node's `own`.
  Task<v1::StatusResponse> Status(v1::StatusResponse own);
  Task<v1::ListStallsResponse> Stalls(v1::ListStallsResponse own);

  Task<v1::ListWorkersResponse> Workers();

 private:
  // Sets of kernels, each under the key that its answer is to have. Any one can answer for its set.
  using Targets = std::map<uint64_t, std::vector<uint64_t>>;
  using Answers = std::map<uint64_t, internal::AdminAnswer>;

  Task<Answers> Ask(internal::Inspection inspection, Targets targets);
  // By the nodes' ids.
  Targets OtherNodes() const;
  // Empty if there is no such node.
  std::string AddressOf(uint32_t node) const;

  Router& router_;
  const ClusterNode& node_;
  size_t under_way_ = 0;
};

}  // namespace gyre
