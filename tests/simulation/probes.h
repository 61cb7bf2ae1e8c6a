// Once the faults have ended and all work is done, these show that the limits which came through
// them waste nothing. They change no limit, since that would have all permits counted afresh.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/simulation/tenant_client.h"

namespace gyre::simulation {

// Runs the world until the condition holds. Returns false if that takes too long.
using RunUntil = std::function<bool(const std::function<bool()>&)>;

class Probes {
 public:
  Probes(Cluster& cluster, const Ledger& ledger, Referee& referee, Tenants& tenants,
         TenantClient& client, RunUntil run_until)
      : cluster_(cluster),
        world_(cluster.world()),
        ledger_(ledger),
        referee_(referee),
        tenants_(tenants),
        client_(client),
        run_until_(std::move(run_until)) {}

  void Run();

 private:
  using Batch = std::vector<const TenantSubmission*>;

  // The whole concurrency is reached again, so no permit has been lost.
  void FillConcurrency(const v1::Limit& limit);
  void SustainRate(const v1::Limit& limit);
  // A job whose submissions never stop starts soon after its longest wait.
  void OutlastMaxWait();
  void SnoozeGroup();

  std::vector<const Setting*> LimitsOn(const v1::JobSpec& job) const;
  v1::JobSpec JobUnder(const v1::Limit& limit) const;
  bool HasFinished(const TenantSubmission* submission) const;
  int64_t StartNs(const TenantSubmission& submission) const;
  void Finish(const Batch& batch);
  void RunFor(int64_t time_ns);

  Cluster& cluster_;
  World& world_;
  const Ledger& ledger_;
  Referee& referee_;
  Tenants& tenants_;
  TenantClient& client_;
  const RunUntil run_until_;
};

}  // namespace gyre::simulation
