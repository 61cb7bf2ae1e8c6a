// What the requests that go over all partitions wait for: other owners, and the store.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel/task.h"
#include "services/engine/commit/context.h"

namespace gyre {

struct Synced {
  // The jobs that handlers in kernels are running, sorted.
  std::vector<JobId> running;
  // Those that answered in time.
  PartitionSet partitions;
  // No earlier than any tick or time that their owners had given.
  uint64_t as_of_us = 0;
};

// Has every partition's owner checkpoint what it has, so that the shared tables can be searched.
Task<absl::StatusOr<Synced>> SyncAll(Context& context,
                                     absl::Duration patience = absl::InfiniteDuration());

Task<absl::StatusOr<Found>> Look(Context& context, Lookup lookup);

// Gives the last report of each request, which is made for no caller.
Task<absl::StatusOr<std::vector<v1::Report>>> AskEach(Context& context,
                                                      std::vector<internal::Request> requests);

// Whether a change was refused because its job finished or expired just after it was found, which
// is nobody's mistake.
inline bool CameTooLate(const absl::Status& refusal) {
  return absl::IsFailedPrecondition(refusal) || absl::IsNotFound(refusal);
}

// For changes that other kernels commit. It returns once the entry is durable, so that none of them
// can be without it.
Task<> AuditAhead(Context& context, SharedCaller caller, v1::AuditEntry entry);

}  // namespace gyre
