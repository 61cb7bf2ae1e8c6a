// Which partition a request belongs to. Any thread may call this.
#pragma once

#include <cstdint>

#include "gyre/internal/peer.pb.h"
#include "services/common/job_id.h"

namespace gyre {

// A job goes by its actor or else by whatever would recognise a second copy of it: its idempotency
// key, or its token. One with none of these may go anywhere, and goes by `random`.
Partition PartitionFor(const internal::Request& request, uint64_t random);

}  // namespace gyre
