// Which partition a request belongs to. Any thread may call these.
#pragma once

#include <optional>

#include "services/common/job_id.h"
#include "services/protocol/messages.h"

namespace gyre {

// An id that is malformed names no job, which any owner can say.
inline JobId JobOf(const std::string& id) { return ParseJobId(id).value_or(0); }
inline JobId JobOf(const v1::Lease& lease) { return JobOf(lease.job()); }

// The job that a request names. For any other, a number that ends in its partition.
uint64_t SubjectOf(const internal::Request& request);

// For any request but a submission. Nothing is returned for one that any owner can answer.
std::optional<Partition> PartitionFor(const internal::Request& request);

// A job goes by its actor, or else by whatever would recognise a second copy of it: its idempotency
// key, its debounce key or its token. Nothing is returned for one that may go anywhere, since its
// router or its sender will know to look for it.
std::optional<Partition> PartitionFor(const SubmittedJob& job, const Token& token);

}  // namespace gyre
