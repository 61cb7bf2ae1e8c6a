// Lists jobs and schedules, over all partitions: has every owner checkpoint what it has, and then
// reads the shared tables.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "kernel/task.h"
#include "services/engine/commit/context.h"

namespace gyre {

class Listings {
 public:
  explicit Listings(Context& context) : context_(context) {}

  // `request` asks for either.
  void Start(const internal::Request& request, Asker asker);

 private:
  struct Synced {
    // The jobs that handlers in kernels are running, sorted.
    std::vector<JobId> running;
    PartitionSet partitions;
  };

  Task<> Respond(internal::Request request, Asker asker);
  Task<absl::StatusOr<internal::Reply>> List(const internal::Request& request);
  Task<absl::StatusOr<Synced>> SyncAll(absl::Duration patience);

  Context& context_;
  absl::node_hash_map<uint64_t, Task<>> running_;
  uint64_t started_ = 0;
};

}  // namespace gyre
