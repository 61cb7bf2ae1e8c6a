// Chooses the number of kernels from how busy their loops are.
#pragma once

#include <cstdint>

namespace gyre {

// It grows quickly and shrinks slowly, and under a steady load neither step can call for the other.
class Autoscaler {
 public:
  Autoscaler(uint32_t min_kernels, uint32_t max_kernels) : min_(min_kernels), max_(max_kernels) {}

  // Call it once a second. `load` is the sum of the kernels' utilizations, each from 0 to 1.
  // Returns how many kernels there should be.
  uint32_t Observe(uint32_t kernels, double load);

 private:
  uint32_t min_;
  uint32_t max_;
  int busy_seconds_ = 0;
  int quiet_seconds_ = 0;
};

}  // namespace gyre
