// Submits the tenants' jobs, numbered and sent again after any break. They have keys or none, and
// some are debounced, expire or time out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/connection.h"
#include "tests/simulation/tenants.h"

namespace gyre::simulation {

class TenantClient {
 public:
  TenantClient(Cluster& cluster, const Ledger& ledger, Tenants& tenants);

  void Step();
  // One that has neither a key nor a debounce goes to `partition`, or else to any.
  const TenantSubmission& Submit(v1::JobSpec spec, Conduct conduct,
                                 std::optional<Partition> partition = {});
  v1::JobSpec Debounced(const std::string& kind, const std::string& group, int64_t window_ns,
                        int64_t max_wait_ns);

  // Those that have no answer yet, or whose jobs have not finished.
  const std::vector<TenantSubmission*>& open() const { return open_; }

 private:
  void Send(TenantSubmission& submission);
  v1::JobSpec AnyJob();

  Cluster& cluster_;
  World& world_;
  const Ledger& ledger_;
  Tenants& tenants_;
  // Each is submitted over and over.
  std::vector<v1::JobSpec> keyed_;
  std::vector<v1::JobSpec> debounced_;
  std::vector<TenantSubmission*> open_;
  ClientConnection connection_{cluster_};
};

v1::JobSpec JobOf(const std::string& kind, const std::string& group);

}  // namespace gyre::simulation
