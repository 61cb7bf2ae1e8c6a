// The one way to push back: a count of the bytes that wait for something slower. Whoever would add
// to them asks for room first, and if there is none, gets a turn when there is.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kernel/internal/list.h"
#include "services/runtime/service.h"

namespace gyre {

// Used on the loop's thread.
class Backpressure {
 public:
  // Those who wait are parts of `service`.
  explicit Backpressure(Service& service) : service_(service) {}

  size_t bytes() const { return bytes_; }
  void Add(size_t bytes) { bytes_ += bytes; }
  void Remove(size_t bytes) {
    bytes_ -= bytes;
    if (bytes_ >= wake_below_) return;
    wake_below_ = 0;
    while (!waiters_.empty()) service_.Soon(waiters_.PopFront());
  }

  // Whether it is under `limit`. If not, `waiter` is run when it may be, and no sooner. Each caller
  // has a limit of its own, so that those who matter least are stopped first.
  bool HasRoom(size_t limit, Runnable& waiter) {
    if (bytes_ < limit) return true;
    waiter.Dequeue();
    waiters_.PushBack(waiter);
    wake_below_ = std::max(wake_below_, limit);
    return false;
  }

 private:
  Service& service_;
  size_t bytes_ = 0;
  size_t wake_below_ = 0;
  internal::List<Runnable> waiters_;
};

}  // namespace gyre
