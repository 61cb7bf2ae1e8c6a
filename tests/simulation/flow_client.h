// Submits workflows, and signals, cancels and retries them.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "tests/simulation/flow.h"
#include "tests/simulation/guests.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

class FlowClient {
 public:
  // `new_key` gives a key of a kind that is in a partition which is in use.
  FlowClient(Cluster& cluster, Flows& flows, std::function<std::string(const char*)> new_key)
      : cluster_(cluster), world_(cluster.world()), flows_(flows), new_key_(std::move(new_key)) {}

  void Step();

 private:
  void AddFlow();
  // One request is in progress for a flow at a time.
  void Ask(Flow& flow, const internal::Request& request, ClientGuest::Then then);
  void Submit(Flow& flow);
  void Signal(Flow& flow);
  void Look(Flow& flow, const internal::Request& request);

  Cluster& cluster_;
  World& world_;
  Flows& flows_;
  const std::function<std::string(const char*)> new_key_;
  bool aborted_ = false;
  std::set<std::string> busy_;
  std::optional<Stream<ClientGuest>> stream_;
};

}  // namespace gyre::simulation
