// Submits workflows, and signals, cancels and retries them.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "tests/simulation/connection.h"
#include "tests/simulation/workflow.h"

namespace gyre::simulation {

class WorkflowClient {
 public:
  WorkflowClient(Cluster& cluster, SeenWorkflows& workflows)
      : cluster_(cluster), world_(cluster.world()), workflows_(workflows) {}

  void Step();

 private:
  void AddWorkflow();
  // One request is in progress for a workflow at a time.
  void Ask(SeenWorkflow& workflow, const internal::Request& request, ClientGuest::Then then);
  void Submit(SeenWorkflow& workflow);
  void Signal(SeenWorkflow& workflow);
  void Look(SeenWorkflow& workflow, const internal::Request& request);

  Cluster& cluster_;
  World& world_;
  SeenWorkflows& workflows_;
  std::set<std::string> busy_;
  ClientConnection connection_{cluster_};
};

}  // namespace gyre::simulation
