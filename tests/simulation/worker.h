// A worker process, whatever its jobs. It goes silent, ignores revocations and repeats itself.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>

#include "gyre/v1/workers.pb.h"
#include "tests/simulation/connection.h"

namespace gyre::simulation {

// No retry, snooze or change of owner may change whether a job counts as delayed.
void CheckDelayed(const v1::Assignment& assignment, const v1::JobSpec& submitted);

class WorkerProcess {
 public:
  explicit WorkerProcess(Cluster& cluster, SharedCaller caller = nullptr)
      : cluster_(cluster),
        world_(cluster.world()),
        connection_(
            cluster, [this](const v1::WorkResponse& batch) { Take(batch); }, std::move(caller)) {}
  virtual ~WorkerProcess() = default;

  void Step();

 protected:
  struct Attempt {
    v1::Outcome outcome;
    // To send before it.
    std::deque<v1::Notes> notes;
    int64_t done_ns = 0;
    // If set, it is not done until this is true.
    const bool* awaits = nullptr;
    bool sent = false;
    bool kills = false;
    bool revoked = false;
  };

  // Gives its slots and kinds.
  virtual void Introduce(v1::WorkRequest& first) = 0;
  // Decides how and when the attempt ends.
  virtual void Begin(const v1::Assignment& assignment, Attempt& attempt) = 0;

  Cluster& cluster_;
  World& world_;

 private:
  void Die();
  void Greet();
  void Take(const v1::WorkResponse& batch);

  int64_t silent_until_ns_ = 0;
  // By job and lease, until each has its receipt.
  std::map<std::pair<std::string, uint64_t>, Attempt> attempts_;
  WorkerConnection connection_;
};

}  // namespace gyre::simulation
