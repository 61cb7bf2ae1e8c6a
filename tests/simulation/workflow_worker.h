// A worker process for workflows. It is slow, goes silent, repeats itself and dies.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "tests/simulation/connection.h"
#include "tests/simulation/workflow_attempt.h"

namespace gyre::simulation {

class WorkflowWorker {
 public:
  WorkflowWorker(Cluster& cluster, SeenWorkflows& workflows)
      : world_(cluster.world()),
        workflows_(workflows),
        connection_(cluster, [this](const v1::WorkResponse& batch) { Take(batch); }) {}

  void Step();

 private:
  struct Held {
    WorkflowAttempt attempt;
    int64_t send_ns = 0;
    bool sent = false;
  };

  void Greet();
  void Take(const v1::WorkResponse& batch);
  // `take` returns whether the attempt has a new request.
  void Pass(const v1::Lease& lease, absl::FunctionRef<bool(WorkflowAttempt&)> take);

  World& world_;
  SeenWorkflows& workflows_;
  int64_t silent_until_ns_ = 0;
  // By job and lease, until each has its receipt.
  std::map<std::pair<std::string, uint64_t>, Held> held_;
  WorkerConnection connection_;
};

}  // namespace gyre::simulation
