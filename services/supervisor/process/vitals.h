// What a kernel's shared memory says about the health of its loop.
#pragma once

#include <cstdint>

#include "kernel/stats.h"

namespace gyre {

// Used on one thread. `loop` must outlive it.
class Vitals {
 public:
  static constexpr int64_t kSampleEveryNs = 100'000'000;

  explicit Vitals(const LoopStats& loop) : loop_(loop) {}

  // Call it every kSampleEveryNs once the kernel is ready.
  void Sample(int64_t now_ns);

  // How long the loop has been seen to stand still, whether in a callback or, as under SIGSTOP, in
  // its wait: the lag probe keeps a healthy one turning. Time during which the supervisor stood
  // still too, as in a paused container, does not count.
  int64_t stuck_ns() const { return stuck_ns_; }

  // The share of the last whole second that the loop was busy.
  double utilization() const { return utilization_; }

 private:
  struct Reading {
    int64_t at_ns = 0;
    int64_t iterations = 0;
    int64_t callback_started_ns = 0;
    int64_t busy_ns = 0;
    int64_t waiting_ns = 0;
  };

  const LoopStats& loop_;
  Reading last_;
  Reading second_began_;
  int64_t stuck_ns_ = 0;
  double utilization_ = 0;
};

}  // namespace gyre
