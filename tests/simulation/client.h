// Submits an actor's jobs as gyre's own clients do, numbered and sent again after any break. It
// also repeats idempotency keys, and reads and watches the state.
#pragma once

#include <optional>

#include "tests/simulation/guests.h"
#include "tests/simulation/history.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

class Client {
 public:
  Client(Cluster& cluster, SeenActor& actor, uint64_t sender)
      : cluster_(cluster), world_(cluster.world()), actor_(actor), sender_(sender) {}

  void Step();
  void Submit(Nature nature);

 private:
  void Connect();
  void Ask(const internal::Request& request, std::function<void(const internal::Reply&)> then);
  void Follow(size_t sequence);
  Nature ChooseNature();
  void Repeat();
  void ReadState();
  void Watch();

  Cluster& cluster_;
  World& world_;
  SeenActor& actor_;
  const uint64_t sender_;
  bool aborted_ = false;
  std::optional<Stream<ClientGuest>> stream_;
};

}  // namespace gyre::simulation
