// A lease, as two numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "gyre/v1/workers.pb.h"
#include "services/common/job_id.h"

namespace gyre {

using LeaseKey = std::pair<JobId, uint64_t>;

inline constexpr char kLeaseEnded[] = "the lease has ended";

// Nothing if the lease names no job.
inline std::optional<LeaseKey> KeyOf(const v1::Lease& lease) {
  const std::optional<JobId> job = ParseJobId(lease.job());
  if (!job.has_value()) return {};
  return LeaseKey(*job, lease.number());
}

inline void WriteLease(const LeaseKey& key, v1::Lease& lease) {
  WriteJobId(key.first, *lease.mutable_job());
  lease.set_number(key.second);
}

inline v1::Lease LeaseOf(const LeaseKey& key) {
  v1::Lease lease;
  WriteLease(key, lease);
  return lease;
}

}  // namespace gyre
