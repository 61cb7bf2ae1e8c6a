#include "services/engine/query/reads.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/engine/query/note_reads.h"

namespace gyre {

void Reads::ShowJob(JobId id, bool wait, const Asker& asker) {
  jobs_.loader().WithJob(id, [this, wait, asker](const absl::StatusOr<LiveJob*>& job) {
    if (!job.ok()) return context_.Refuse(asker, job.status());
    if (subscribers_.DeferReport(**job, asker, /*details=*/!wait)) return;
    if (!wait) return ShowDetails(**job, asker);
    subscribers_.Report(**job, asker, Subscribers::ReplyAbout(**job), /*wait=*/true);
  });
}

void Reads::ShowDetails(const LiveJob& job, const Asker& asker) {
  internal::Reply reply = Subscribers::DetailsOf(job);
  if (job.run != nullptr) {
    v1::Job& details = *reply.mutable_report()->mutable_job();
    SetTime(*details.mutable_started(), job.run->StartedUs(context_.NowUs()));
    details.set_worker(job.run->worker);
  }
  TellWithTracebacks(context_, jobs_, job, std::move(reply), asker);
}

void Reads::ShowLog(const v1::LogRequest& request, const Asker& asker) {
  const JobId id = ParseJobId(request.id()).value_or(0);
  jobs_.loader().WithJob(id, [this, first = request.first(), asker](const auto& job) {
    if (!job.ok()) return context_.Refuse(asker, job.status());
    TellLog(context_, jobs_, **job, first, asker);
  });
}

void Reads::ShowState(Partition partition, const internal::Request& request, const Asker& asker) {
  OwnedPartition* owned = jobs_.owned(partition);
  if (owned == nullptr) return context_.Refuse(asker, Context::NotOwned());
  const bool watch = request.has_watch();
  const std::string& key = watch ? request.watch().key() : request.state().key();
  if (!watch && !jobs_.kinds().Knows(request.state().kind()))
    return ShowStoredState(request, asker);
  Kind& kind = jobs_.kinds().Named(watch ? request.watch().kind() : request.state().kind());
  LiveActor* actor = jobs_.loader().Actor(*owned, kind, key);
  if (actor == nullptr || !jobs_.loader().HasState(*actor)) {
    return context_.store.AfterLookups(
        [this, partition, request, asker] { ShowState(partition, request, asker); });
  }
  if (subscribers_.DeferState(request, asker, actor->state->size())) return;
  subscribers_.ShowState(*actor, asker, watch);
}

void Reads::ShowStoredState(const internal::Request& request, const Asker& asker) {
  ActorLookup actor{request.state().kind(), request.state().key(), /*any_size=*/true};
  context_.store.Find(std::move(actor), [this, request, asker](const absl::StatusOr<Found>& found) {
    if (!found.ok()) return context_.Refuse(asker, found.status());
    if (subscribers_.DeferState(request, asker, found->actors.front().state().size())) return;
    internal::Reply reply;
    reply.mutable_actor()->set_state(found->actors.front().state());
    reply.mutable_actor()->set_version(found->actors.front().version());
    context_.Tell(asker, std::move(reply));
  });
}

void Reads::FindHead(Partition partition, HeadLookup actor,
                     absl::AnyInvocable<void(const absl::StatusOr<JobId>&)> then) {
  auto answer = [this, partition, actor,
                 then = std::move(then)](const absl::StatusOr<Found>& stored) mutable {
    OwnedPartition* owned = jobs_.owned(partition);
    if (owned == nullptr) return then(Context::NotOwned());
    if (!stored.ok()) return then(stored.status());
    const LiveActor* live = jobs_.kinds().Knows(actor.kind)
                                ? owned->FindActor(jobs_.kinds().Named(actor.kind), actor.key)
                                : nullptr;
    if (live != nullptr && live->backlog == 0) return then(0);
    then(live != nullptr && live->head != 0 ? live->head : stored->head);
  };
  context_.store.Find(std::move(actor), std::move(answer));
}

void Reads::ShowHead(Partition partition, const v1::GetStateRequest& actor, const Asker& asker) {
  FindHead(partition, {actor.kind(), actor.key()}, [this, actor, asker](const auto& head) {
    if (!head.ok()) return context_.Refuse(asker, head.status());
    if (*head == 0) {
      context_.committer.PassFence();
      return context_.Refuse(asker, absl::NotFoundError(absl::StrCat(
                                        "no job of the kind ", actor.kind(), " and the key ",
                                        Quoted(actor.key()), " is in progress")));
    }
    internal::Reply reply;
    WriteJobId(*head, *reply.mutable_report()->mutable_job()->mutable_id());
    context_.Tell(asker, std::move(reply));
  });
}

void Reads::Sync(const OwnedPartition& owned, const Asker& asker) {
  internal::Reply under_way;
  under_way.set_more(true);
  under_way.set_tick(context_.NextTick());
  for (auto job = owned.jobs.begin(); owned.running > 0 && job != owned.jobs.end(); ++job) {
    if (job->second->status != job->second->progress().status()) under_way.add_running(job->first);
  }
  context_.Tell(asker, std::move(under_way));
  context_.committer.Checkpoint([this, asker] { context_.Tell(asker, {}); });
}

}  // namespace gyre
