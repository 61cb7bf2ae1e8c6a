#include "services/engine/access/scope_check.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/placement.h"

namespace gyre {
namespace {

// A job's kind and group never change, so the verdict stays true.
Loader::JobCallback IfInScope(Context& context, JobId id, const Asker& asker, Callback then) {
  return
      [&context, id, asker, then = std::move(then)](const absl::StatusOr<LiveJob*>& job) mutable {
        if (!job.ok()) return context.Refuse(asker, job.status());
        if (CoversJob(asker.scope(), (*job)->spec())) return then();
        // Just as for a job that does not exist, down to the time that it takes.
        context.committer.PassFence();
        context.Refuse(asker, NoSuchJob(id));
      };
}

template <typename Actor>
void CheckActor(Context& context, const Actor& actor, const Asker& asker, Callback then) {
  if (CoversActor(asker.scope(), actor.kind(), actor.key())) return then();
  context.Refuse(
      asker, absl::NotFoundError(absl::StrCat("the actor ", actor.kind(), " ", Quoted(actor.key()),
                                              " is outside the token's scope")));
}

}  // namespace

void CheckScope(Context& context, WorkingSet& jobs, const internal::Request& request,
                const Asker& asker, Callback then) {
  switch (request.ask_case()) {
    case internal::Request::kGet:
    case internal::Request::kWait:
    case internal::Request::kLog:
    case internal::Request::kWhy:
    case internal::Request::kHistory:
    case internal::Request::kTree:
    case internal::Request::kSignal:
    case internal::Request::kRewind:
    case internal::Request::kCancel: {
      const JobId id = SubjectOf(request);
      return jobs.loader().WithJob(id, IfInScope(context, id, asker, std::move(then)));
    }
    case internal::Request::kRetry:
      // Retries take effect in the order asked.
      return jobs.loader().WithJobInOrder(
          request.retry(), IfInScope(context, request.retry(), asker, std::move(then)));
    case internal::Request::kState:
      return CheckActor(context, request.state(), asker, std::move(then));
    case internal::Request::kWatch:
      return CheckActor(context, request.watch(), asker, std::move(then));
    case internal::Request::kHead:
      return CheckActor(context, request.head(), asker, std::move(then));
    // Each of these applies the scope itself.
    case internal::Request::kHold:
    case internal::Request::kNotes:
    case internal::Request::kLoss:
    case internal::Request::kCall:
    case internal::Request::kOperation:
    case internal::Request::kList:
    case internal::Request::kCountErrors:
    case internal::Request::kChangeJobs:
    case internal::Request::kFindActors:
    case internal::Request::kPurge:
    case internal::Request::kListFlow:
    case internal::Request::kListSchedules:
    case internal::Request::kPutSchedule:
    case internal::Request::kDeleteSchedule:
      return then();
    default:
      context.Refuse(asker, absl::PermissionDeniedError("this needs a token that has no scope"));
  }
}

}  // namespace gyre
