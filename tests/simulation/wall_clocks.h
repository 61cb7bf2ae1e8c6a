// How the wall clock that each partition goes by has stepped, which a change of owner does too.
// Whatever is stored as a time of day comes early or late by as much, and the checks allow for it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/simulation/cluster.h"

namespace gyre::simulation {

class WallClocks {
 public:
  explicit WallClocks(const Cluster& cluster) : cluster_(cluster) {}

  // After every step.
  void Sample();

  // The most that it went forward, and back, between any two moments of a span.
  int64_t GainNs(Partition partition, int64_t from_ns, int64_t to_ns) const {
    return Rise(partition, from_ns, to_ns, 1);
  }
  int64_t LossNs(Partition partition, int64_t from_ns, int64_t to_ns) const {
    return Rise(partition, from_ns, to_ns, -1);
  }

 private:
  struct Reading {
    int64_t since_ns;
    int64_t offset_ns;
  };

  int64_t Rise(Partition partition, int64_t from_ns, int64_t to_ns, int sign) const;

  const Cluster& cluster_;
  std::array<std::vector<Reading>, kPartitionsInUse> readings_;
};

}  // namespace gyre::simulation
