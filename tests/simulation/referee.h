// Judges every start by the limits and pauses, from the commits that reach the disk and from the
// handlers that run. It asks the code that enforces them nothing.
//
// A setting binds from when its change has been confirmed until the next change is on disk. These
// are all that it tolerates:
// - A kernel that has been taken for dead is not waited for, so no later setting binds it. Nor do
//   its handlers count, since nothing can stop them and their outcomes are refused. Its leases do.
// - A kernel reuses a permit before the end of the lease is on disk, and a crash would take the new
//   holder with it. So its own handlers and its own leases are not added up. Leases on disk, and
//   handlers, are each counted exactly.
// - A job may start up to 20 ms after its permit is due, so a span of less than 1 s counts as that
//   much longer. A longer span must keep to the rate exactly.
// - What a slow rate has used is stored as a time of day. So for those a span also counts as longer
//   by as much as the coordinator's clock went forward.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "gyre/v1/flow.pb.h"
#include "tests/simulation/ledger.h"
#include "tests/simulation/start_times.h"
#include "tests/simulation/wall_clocks.h"

namespace gyre::simulation {

// Between two starts.
int64_t IntervalNs(const v1::Rate& rate);

// A limit or a pause, for as long as it is on disk unchanged.
struct Setting {
  bool Matches(const v1::JobSpec& job) const;
  // Whether it counts the two together. It matches the first.
  bool Joins(const v1::JobSpec& job, const v1::JobSpec& other) const;

  // A pause is a concurrency of 0, and may name no kind.
  v1::Limit limit;
  int64_t confirmed_ns = kNever;
  int64_t ended_ns = kNever;
  // Those that it bound, by group if it tells them apart.
  std::map<std::string, std::vector<int64_t>> starts_ns;
};

class Referee {
 public:
  struct RunningHandler {
    uint64_t kernel;
    const StoredJob& job;
  };

  struct Start {
    int64_t at_ns;
    // It is a handler's, in a kernel that had been taken for dead.
    bool stray = false;
  };

  Referee(Cluster& cluster, Ledger& ledger, const WallClocks& clocks);

  void AfterTurn(const Kernel& kernel) { times_.Sample(kernel); }
  // The handler counts as running for as long as it keeps what this returns.
  std::shared_ptr<RunningHandler> OnHandler(JobId id);

  // By the key of its row: all that it has been, in order.
  const std::map<std::string, std::deque<Setting>>& settings() const { return settings_; }
  size_t VersionsOf(const std::string& key) const;
  // Null unless it is on disk.
  const Setting* Current(const std::string& key) const;
  // All kernels have said that they follow the current one.
  void Confirm(const std::string& key);

  // Of the attempts that the setting counts together with this job. Those of the kernel `without`
  // are left out.
  size_t Leases(const Setting& setting, const v1::JobSpec& job, uint64_t without = 0) const;
  size_t Handlers(const Setting& setting, const v1::JobSpec& job, uint64_t without = 0) const;
  const std::vector<Start>& StartsOf(JobId id) { return starts_[id]; }

  // Once all starts are known.
  void CheckRates() const;

 private:
  void OnFlowRow(const internal::FlowRow& row);
  void OnCommittedStart(const StoredJob& job);
  void Judge(const StoredJob& job, int64_t at_ns);
  void CheckConcurrency(const Setting& setting, const StoredJob& job) const;
  void CheckRate(const v1::Limit& limit, std::vector<int64_t> starts_ns) const;

  Cluster& cluster_;
  const World& world_;
  const Ledger& ledger_;
  const WallClocks& clocks_;
  StartTimes times_;
  std::map<std::string, std::deque<Setting>> settings_;
  std::map<JobId, std::vector<Start>> starts_;
  // By kernel and job: a start is on disk, and its handler has yet to begin.
  std::set<std::pair<uint64_t, JobId>> recorded_;
  std::vector<std::weak_ptr<RunningHandler>> handlers_;
};

}  // namespace gyre::simulation
