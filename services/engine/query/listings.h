// Runs the requests that go over many partitions, and bounds how many are in progress.
#pragma once

#include <cstdint>

#include "absl/container/node_hash_map.h"
#include "kernel/task.h"
#include "services/engine/commit/context.h"

namespace gyre {

class Listings {
 public:
  explicit Listings(Context& context) : context_(context) {}

  // `request` asks for one of those in searches.h.
  void Start(const internal::Request& request, Asker asker);

 private:
  using Running = absl::node_hash_map<uint64_t, Task<>>;

  Task<> Respond(internal::Request request, Asker asker);

  Context& context_;
  Running lists_;
  Running trees_;
  uint64_t started_ = 0;
};

}  // namespace gyre
