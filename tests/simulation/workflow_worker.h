// A worker process for workflows. It is slow, goes silent, repeats itself and dies.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tests/simulation/guests.h"
#include "tests/simulation/stream.h"
#include "tests/simulation/workflow_attempt.h"

namespace gyre::simulation {

class WorkflowWorker {
 public:
  WorkflowWorker(Cluster& cluster, SeenWorkflows& workflows)
      : cluster_(cluster), world_(cluster.world()), workflows_(workflows) {}

  void Step();

 private:
  struct Held {
    WorkflowAttempt attempt;
    int64_t send_ns = 0;
    bool sent = false;
  };

  void Connect();
  void Send(const v1::WorkRequest& batch);
  void Take(const v1::WorkResponse& batch);
  // `take` returns whether the attempt has a new request.
  void Pass(const v1::Lease& lease, absl::FunctionRef<bool(WorkflowAttempt&)> take);

  Cluster& cluster_;
  World& world_;
  SeenWorkflows& workflows_;
  bool ended_ = false;
  int64_t silent_until_ns_ = 0;
  int64_t heartbeat_ns_ = 0;
  // By job and lease, until each has its receipt.
  std::map<std::pair<std::string, uint64_t>, Held> held_;
  std::optional<Stream<WorkerGuest>> stream_;
};

}  // namespace gyre::simulation
