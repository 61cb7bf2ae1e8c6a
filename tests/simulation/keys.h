// Keys that put jobs in the partitions which are in use.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "services/protocol/records.h"
#include "tests/simulation/cluster.h"

namespace gyre::simulation {

inline std::string KeyInUse(World& world, const std::string& kind) {
  while (true) {
    std::string key = absl::StrCat("key", world.Below(int64_t{1} << 40));
    if (HashActor(kind, key) % kPartitionCount < kPartitionsInUse) return key;
  }
}

// It is made from the payload, so that no other job has it.
inline void GiveIdempotencyKey(v1::JobSpec& spec, Partition partition) {
  int tries = 0;
  do {
    spec.set_idempotency_key(absl::StrCat(spec.payload(), "/", tries++));
  } while (Fingerprint(spec) % kPartitionCount != partition);
}

}  // namespace gyre::simulation
