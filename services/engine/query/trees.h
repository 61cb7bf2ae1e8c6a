// Finds all that descend from a job, by asking their owners for each job and its history.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/node_hash_map.h"
#include "kernel/task.h"
#include "services/engine/commit/context.h"

namespace gyre {

class Trees {
 public:
  explicit Trees(Context& context) : context_(context) {}

  void Start(const v1::TreeRequest& request, Asker asker);

 private:
  Task<> Respond(std::string root, Asker asker);

  Context& context_;
  absl::node_hash_map<uint64_t, Task<>> running_;
  uint64_t started_ = 0;
};

}  // namespace gyre
