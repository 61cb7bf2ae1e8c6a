// A condition variable for the tasks of one loop.
#pragma once

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "kernel/future.h"
#include "kernel/task.h"

namespace gyre::replay {

class Waiters {
 public:
  // Finishes after the next WakeAll. Tasks go on in the order in which they began to wait.
  Task<> Wait() {
    Future<absl::Status> woken;
    waiting_.push_back(woken.resolver());
    (co_await woken).IgnoreError();
  }

  void WakeAll() {
    for (Resolver<absl::Status>& wake : std::exchange(waiting_, {})) wake(absl::OkStatus());
  }

 private:
  std::vector<Resolver<absl::Status>> waiting_;
};

}  // namespace gyre::replay
