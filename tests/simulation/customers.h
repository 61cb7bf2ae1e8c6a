// Two customers share a kind, and each has a worker whose token is for its group. One of them is
// purged again and again while its jobs run.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "tests/simulation/connection.h"
#include "tests/simulation/history.h"
#include "tests/simulation/worker.h"

namespace gyre::simulation {

// A purge asks every partition, so this is for the runs in which all have owners.
class Customers {
 public:
  explicit Customers(Cluster& cluster);

  void Step();
  // Once the world is calm, it purges one last time.
  bool done() const { return purged_when_calm_; }
  void Check(const History::Ask& ask) const;

 private:
  class OwnWorker final : public WorkerProcess {
   public:
    OwnWorker(Cluster& cluster, const std::string& group);

   private:
    void Introduce(v1::WorkRequest& first) override;
    void Begin(const v1::Assignment& assignment, Attempt& attempt) override;

    const std::string group_;
  };

  struct Accepted {
    JobId id;
    bool leaves;
  };

  void Submit();
  void PurgeFrom(const std::string& page_token);
  void CheckGone(JobId id);

  const Cluster& cluster_;
  World& world_;
  OwnWorker leaver_;
  OwnWorker stayer_;
  std::deque<Accepted> accepted_;
  // While a purge is under way: its next page, and how many jobs had been accepted when it began.
  std::optional<std::string> page_token_;
  size_t accepted_before_ = 0;
  int64_t calm_since_ns_ = kNever;
  bool is_last_purge_ = false;
  bool purged_when_calm_ = false;
  uint64_t erased_ = 0;
  ClientConnection connection_;
};

}  // namespace gyre::simulation
