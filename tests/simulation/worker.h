// A worker process for `work` and for keyless jobs. It is slow, goes silent, fails jobs, ignores
// revocations, repeats itself and is killed by poison.
#pragma once

#include <map>
#include <optional>

#include "gyre/v1/workers.pb.h"
#include "tests/simulation/guests.h"
#include "tests/simulation/history.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

class WorkerProcess {
 public:
  WorkerProcess(Cluster& cluster, History& history)
      : cluster_(cluster), world_(cluster.world()), history_(history) {}

  void Step();

 private:
  struct Attempt {
    v1::Outcome outcome;
    int64_t done_ns = 0;
    bool sent = false;
    bool kills = false;
    bool revoked = false;
  };

  void Die();
  void Connect();
  void Send(const v1::WorkRequest& batch);
  void Take(const v1::WorkResponse& batch);
  void Begin(const v1::Assignment& assignment);
  void BeginForActor(const v1::Assignment& assignment, Attempt& attempt);

  Cluster& cluster_;
  World& world_;
  History& history_;
  bool ended_ = false;
  int64_t silent_until_ns_ = 0;
  int64_t heartbeat_ns_ = 0;
  int64_t keyless_done_ns_ = 0;
  // By job and lease, until each has its receipt.
  std::map<std::pair<std::string, uint64_t>, Attempt> attempts_;
  std::optional<Stream<WorkerGuest>> stream_;
};

}  // namespace gyre::simulation
