// The requests that search.proto describes, trees, and the lists of schedules and of the audit log.
// Each has passed its checks, must outlive its task, and keeps to its caller's scope.
#pragma once

#include "kernel/task.h"
#include "services/engine/commit/context.h"

namespace gyre {

using Searching = Task<absl::StatusOr<internal::Reply>>;

Searching FindJobs(Context& context, const v1::FindJobsRequest& request, SharedCaller caller);
Searching CountErrors(Context& context, const v1::CountErrorsRequest& request, SharedCaller caller);
Searching ChangeJobs(Context& context, const internal::Request& asked, SharedCaller caller);
Searching Purge(Context& context, const internal::Request& request, SharedCaller caller);
Searching FindActors(Context& context, const v1::FindActorsRequest& request, SharedCaller caller);
Searching WalkTree(Context& context, const v1::TreeRequest& request, SharedCaller caller);
Searching ListSchedules(Context& context, const v1::ListSchedulesRequest& request,
                        SharedCaller caller);
Searching ListAudit(Context& context, const v1::ListAuditRequest& request);

// Not even the answer's `next_actor` has a key from outside the scope.
Task<absl::StatusOr<Found>> LookForActors(Context& context, ActorsLookup lookup,
                                          const v1::Scope* scope);

}  // namespace gyre
