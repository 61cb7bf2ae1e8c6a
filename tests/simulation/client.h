// Submits an actor's jobs as gyre's own clients do, numbered and sent again after any break. It
// also repeats idempotency keys, and reads and watches the state.
#pragma once

#include "tests/simulation/connection.h"
#include "tests/simulation/history.h"

namespace gyre::simulation {

class Client {
 public:
  Client(Cluster& cluster, SeenActor& actor, uint64_t sender)
      : cluster_(cluster), world_(cluster.world()), actor_(actor), sender_(sender) {}

  void Step();
  void Submit(Nature nature);

 private:
  void Resume();
  void Follow(size_t sequence);
  Nature ChooseNature();
  void Repeat();
  void ReadState();
  void Watch();

  Cluster& cluster_;
  World& world_;
  SeenActor& actor_;
  const uint64_t sender_;
  ClientConnection connection_{cluster_};
};

}  // namespace gyre::simulation
