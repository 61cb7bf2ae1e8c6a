// What a kernel knows of the earlier owners of the partitions that it has just claimed.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "services/common/job_id.h"
#include "services/store/backend.h"

namespace gyre {

class Lifecycle;
struct OwnedPartition;

// A job that was on a thread of a kernel when that died.
struct Accusation {
  JobId job = 0;
  uint64_t incarnation = 0;
  bool guilty = false;
  // Completes "its kernel ...".
  std::string reason;
  // How many jobs were on its threads.
  uint32_t running = 0;
};

// Used on the loop's thread.
struct Takeover {
  // Counts the recorded starts of all that one claim has brought.
  void Count(std::span<const PartitionImage> images);
  // Ends the attempts that a partition's last owner had in progress. The partition has just been
  // adopted, with the accused jobs; an accusation that was heard before is ignored.
  void Settle(OwnedPartition& owned, Lifecycle& lifecycle) const;

  // The new owner.
  uint64_t incarnation = 0;
  // The kernels whose deaths a supervisor saw, and what it saw.
  std::set<uint64_t> witnessed;
  std::vector<Accusation> accusations;
  // The jobs that were running when the others died, as far as their starts were recorded.
  uint32_t running = 0;
  uint32_t suspects = 0;
};

}  // namespace gyre
