// Plays the supervisors and fate: it starts kernels, plans who owns what, and brings on the faults.
#pragma once

#include <set>
#include <vector>

#include "tests/simulation/history.h"
#include "tests/simulation/kernel.h"

namespace gyre::simulation {

// Few, so that they are contended. The workload's keys are chosen to fall into them.
inline constexpr Partition kPartitionsInUse = 4;

class Cluster {
 public:
  Cluster(Disk& disk, std::vector<Handler> handlers);

  // Moves the world on by a moment.
  void Step();
  // Ends the faults, and sets every clock ahead of wherever any has been.
  void CalmDown();
  // Leaves only what is on disk.
  void CrashAll();

  // Called by a poison job's handler, from the kernel that runs it.
  void Kill(JobId job, Nature nature);

  World& world() const { return world_; }
  // Null once it has died.
  Kernel* Find(uint64_t id) const;
  // It may be paused, or taken for dead. Null if there is none.
  Kernel* Any() const;

  // In some runs a paused kernel's clock stops too, so it wakes trusting its lease. Its commits
  // must still be refused, but it may answer from memory.
  bool clocks_may_stop() const { return clocks_may_stop_; }
  // In some runs there are jobs that kill whatever runs them, calm or not.
  bool has_poison() const { return has_poison_; }
  // In the others, jobs that were cancelled soon expire.
  bool has_expiry() const { return !has_poison_; }

 private:
  void Disturb();
  void Supervise();
  void Plan();

  Disk& disk_;
  World& world_;
  const std::vector<Handler> handlers_;
  const bool clocks_may_stop_;
  const bool has_poison_;
  Kernels kernels_;
  Kernel* turning_ = nullptr;
  uint64_t next_id_ = 1;
  size_t wanted_ = 3;
  // Those that are not known to be dead, and when each will be unless it renews its lease.
  std::map<uint64_t, int64_t> leases_;
  internal::Plan plan_;
};

}  // namespace gyre::simulation
