// What has reached the disk, decoded commit by commit. It knows nothing of the engine's memory.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {

struct StoredJob {
  bool finished() const { return finished_at != 0; }
  std::string name() const { return spec.kind() + " " + FormatJobId(id) + " " + spec.payload(); }

  JobId id = 0;
  // As it was first accepted.
  v1::JobSpec spec;
  // Its deletion is left out.
  internal::Progress progress;
  int64_t accepted_ns = 0;
  int64_t finished_ns = 0;
  // Places in the order of all changes, from 1. A job that has none yet has 0. One that a handler
  // runs may leave no trace until it succeeds, which then counts as its beginning too.
  uint64_t begun_at = 0;
  uint64_t finished_at = 0;
};

class Ledger {
 public:
  explicit Ledger(const World& world) : world_(world) {}

  void Take(std::string_view commit);

  const std::map<JobId, StoredJob>& jobs() const { return jobs_; }
  const StoredJob& job(JobId id) const;
  const std::set<JobId>& unfinished() const { return unfinished_; }
  // Those that workers hold.
  const std::set<JobId>& leased() const { return leased_; }

  // Each is called once the ledger shows the change. A start is a lease, or one that was recorded
  // for a handler.
  std::function<void(const StoredJob&)> on_start;
  std::function<void(const StoredJob&)> on_queued;
  std::function<void(const internal::FlowRow&)> on_flow_row;

 private:
  void Accept(JobId id, const v1::JobSpec& spec, const internal::Progress& progress);
  void Change(JobId id, const internal::Progress& progress);

  const World& world_;
  std::map<JobId, StoredJob> jobs_;
  std::set<JobId> unfinished_;
  std::set<JobId> leased_;
  uint64_t changes_ = 0;
};

}  // namespace gyre::simulation
