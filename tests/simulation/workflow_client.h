// Submits workflows, and signals, cancels and retries them.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "tests/simulation/guests.h"
#include "tests/simulation/stream.h"
#include "tests/simulation/workflow.h"

namespace gyre::simulation {

class WorkflowClient {
 public:
  // `new_key` gives a key of a kind that is in a partition which is in use.
  WorkflowClient(Cluster& cluster, SeenWorkflows& workflows,
                 std::function<std::string(const char*)> new_key)
      : cluster_(cluster),
        world_(cluster.world()),
        workflows_(workflows),
        new_key_(std::move(new_key)) {}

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
  const std::function<std::string(const char*)> new_key_;
  bool aborted_ = false;
  std::set<std::string> busy_;
  std::optional<Stream<ClientGuest>> stream_;
};

}  // namespace gyre::simulation
