// Has the requests about one job's history take turns, since each may read from disk between
// looking and changing.
#pragma once

#include <list>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernel/future.h"
#include "services/common/job_id.h"

namespace gyre {

// Whoever waits must be destroyed before it is.
class Locks {
 public:
  // Returns false if it is taken.
  bool TryTake(JobId job) { return waiting_.try_emplace(job).second; }
  // After that, `taken` is called when the lock has become the caller's.
  void Await(JobId job, Resolver<absl::Status> taken) { waiting_[job].push_back(std::move(taken)); }

  void Release(JobId job) {
    std::list<Resolver<absl::Status>>& waiting = waiting_[job];
    if (waiting.empty()) {
      waiting_.erase(job);
      return;
    }
    waiting.front()(absl::OkStatus());
    waiting.pop_front();
  }

 private:
  absl::flat_hash_map<JobId, std::list<Resolver<absl::Status>>> waiting_;
};

}  // namespace gyre
