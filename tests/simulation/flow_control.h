// All that a run with flow control has beside the rest.
#pragma once

#include <list>

#include "services/sdk/job.h"
#include "tests/simulation/operator.h"
#include "tests/simulation/probes.h"
#include "tests/simulation/tenant_worker.h"

namespace gyre::simulation {

class FlowControl {
 public:
  FlowControl(Cluster& cluster, Disk& disk, RunUntil run_until, History::Ask ask);

  void Step();

  // Runs a handler where the referee sees it.
  Task<Result> Observe(Job& job, Task<Result> handler);
  // The handler of the second of kTenantKinds.
  Task<Result> Serve(Job& job);

  // These three are for when the faults have ended, and in this order.
  void EndPauses();
  // Every job finishes though one group is still held, and then the probes run.
  void Probe();
  // After the last crash: that group is let go, and all that was seen is checked.
  void Check();

 private:
  void SubmitHeld();
  void AwaitOperator();
  // Those of kHeldGroup count only if they expire, unless `all` is set.
  void AwaitJobs(bool all);

  World& world_;
  const RunUntil run_until_;
  const History::Ask ask_;
  Ledger ledger_;
  WallClocks clocks_;
  Referee referee_;
  Tenants tenants_;
  Operator operator_;
  TenantClient client_;
  Probes probes_;
  std::list<TenantWorker> workers_;
  bool has_held_jobs_ = false;
};

}  // namespace gyre::simulation
