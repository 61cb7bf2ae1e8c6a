// Plays the supervisors and fate: it starts kernels, plans who owns what, and brings on the faults.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <vector>

#include "tests/simulation/history.h"
#include "tests/simulation/kernel.h"

namespace gyre::simulation {

// Few, so that they are contended. The workload's keys are chosen to fall into them.
inline constexpr Partition kPartitionsInUse = 4;

inline constexpr std::array<const char*, 3> kGroups = {"", "acme", "bolt"};

class Cluster {
 public:
  Cluster(Disk& disk, std::vector<Handler> handlers, bool has_flow_control);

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
  // The one whose loop is running.
  const Kernel& turning() const { return *turning_; }
  // By the disk. It may have died since, or have given the partition up.
  uint64_t OwnerOf(Partition partition) const { return disk_.owners[partition]; }
  // kNever if it has not been.
  int64_t TakenForDeadNs(uint64_t id) const {
    return dead_ns_.contains(id) ? dead_ns_.at(id) : kNever;
  }

  // Whether a kernel that has been taken for dead is still running.
  bool has_strays() const {
    return std::ranges::any_of(kernels_,
                               [this](const auto& each) { return dead_ns_.contains(each.first); });
  }

  // The latest that any kernel's wall clock has shown.
  absl::Time latest_time() const { return latest_time_; }

  // In some runs a paused kernel's clock stops too, so it wakes trusting its lease. Its commits
  // must still be refused, but it may answer from memory.
  bool clocks_may_stop() const { return clocks_may_stop_; }
  // In some runs there are jobs that kill whatever runs them, calm or not.
  bool has_poison() const { return has_poison_; }
  // In the others, jobs that were cancelled soon expire.
  bool has_expiry() const { return !has_poison_; }
  // The coordinator of flow control waits to hear from the owners of all partitions. So in those
  // runs the rest go with the last that is in use.
  Partition owned_partitions() const {
    return has_flow_control_ ? kPartitionCount : kPartitionsInUse;
  }
  // Only runs with flow control have groups.
  const char* AnyGroup() const { return has_flow_control_ ? world_.OneOf(kGroups) : ""; }

  std::function<void(const Kernel&)> after_turn = [](const Kernel&) {};

 private:
  void Disturb();
  void Move(int partition);
  void Leap();
  void Supervise();
  void Plan();

  Disk& disk_;
  World& world_;
  const std::vector<Handler> handlers_;
  const bool clocks_may_stop_;
  const bool has_poison_;
  const bool has_flow_control_;
  // In some runs all wall clocks leap a minute now and then, which makes schedules due.
  const bool has_leaps_ = world_.OneIn(2);
  // How long after its end a lease can still be renewed.
  const int64_t lenience_ns_ = world_.Below(2) * 40 * kMs;
  absl::Duration leapt_;
  absl::Time latest_time_ = absl::InfinitePast();
  Kernels kernels_;
  Kernel* turning_ = nullptr;
  uint64_t next_id_ = 1;
  size_t wanted_ = 3;
  // Those that are not known to be dead, and when each will be unless it renews its lease.
  std::map<uint64_t, int64_t> leases_;
  std::map<uint64_t, int64_t> dead_ns_;
  internal::Plan plan_;
};

}  // namespace gyre::simulation
