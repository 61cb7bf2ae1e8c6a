// How much one lookup may read. Others wait behind it, among them those that jobs need in order to
// run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "services/store/lookup.h"

namespace gyre {

inline constexpr size_t kMaxBytesPerLookup = size_t{512} << 10;
inline constexpr size_t kMaxRowsScanned = 20'000;
// Databases take ids as signed.
inline constexpr JobId kMaxJobId = std::numeric_limits<int64_t>::max();

// How many of a queue's rows to expect for each one of these partitions. An actor's queue is all in
// one partition. Others are spread over them all.
inline size_t SpreadOf(const PartitionSet& partitions) {
  const size_t owned = partitions.count();
  return owned <= 1 ? 1 : kPartitionCount / owned;
}

}  // namespace gyre
