// A worker process for `work` and for keyless jobs. It is slow, fails jobs and is killed by poison.
#pragma once

#include "tests/simulation/history.h"
#include "tests/simulation/worker.h"

namespace gyre::simulation {

class JobWorker final : public WorkerProcess {
 public:
  JobWorker(Cluster& cluster, History& history) : WorkerProcess(cluster), history_(history) {}

 private:
  void Introduce(v1::WorkRequest& first) override;
  void Begin(const v1::Assignment& assignment, Attempt& attempt) override;
  void BeginForActor(const v1::Assignment& assignment, Attempt& attempt);

  History& history_;
  int64_t keyless_done_ns_ = 0;
};

}  // namespace gyre::simulation
