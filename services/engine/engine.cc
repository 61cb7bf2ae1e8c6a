#include "services/engine/engine.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "services/engine/admission/intake.h"
#include "services/engine/dispatch/scheduler.h"
#include "services/engine/lifecycle/manual_changes.h"
#include "services/engine/query/listings.h"
#include "services/engine/time/alarms.h"
#include "services/engine/time/postdated_jobs.h"
#include "services/engine/time/timetable.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

using internal::Reply;
using internal::Request;

}  // namespace

class Engine::Parts {
 public:
  Parts(Surroundings surroundings, std::vector<Handler> kinds)
      : context(std::move(surroundings)), handlers_(std::move(kinds)) {
    for (const Handler& handler : handlers_) {
      Kind& kind = jobs.KindNamed(handler.kind);
      kind.handler = &handler;
      kind.stats.Set(KindUse::kHandler, true);
      kind.stats->served.Set(1);
    }
  }

  void Submit(Partition partition, Arrival&& arrival, Asker asker) {
    if (jobs.shard(partition) == nullptr)
      return context.Refuse(std::move(asker), Context::NotOwned());
    intake.Submit(partition, std::move(arrival), std::move(asker));
  }

  void Handle(Request&& request, Asker asker) {
    if (request.withdraw()) return Withdraw(request, asker);
    if (request.has_offer()) return scheduler.Offer(request.offer(), std::move(asker));
    if (request.has_pull()) return scheduler.Pull(request.pull(), std::move(asker));
    if (request.has_vacate_us()) {
      return runner.vacancy().Ask(absl::Microseconds(request.vacate_us()), std::move(asker));
    }
    Shard* shard = jobs.shard(request.partition() % kPartitionCount);
    if (shard == nullptr) return context.Refuse(std::move(asker), Context::NotOwned());
    switch (request.ask_case()) {
      case Request::kGet:
      case Request::kWait:
        return Show(request.has_get() ? request.get() : request.wait(), request.has_wait(),
                    std::move(asker));
      case Request::kCancel:
        return manual_changes.Cancel(request.cancel(), std::move(asker));
      case Request::kRetry:
        return manual_changes.Retry(request.retry(), std::move(asker));
      case Request::kState:
      case Request::kWatch:
        return ShowState(*shard, std::move(request), std::move(asker));
      case Request::kHold:
        return leases.Hold(request.hold(), request.resumed(), std::move(asker));
      case Request::kLoss:
        return leases.ReportLoss(request.loss(), std::move(asker));
      case Request::kComplete:
        return leases.Complete(*request.mutable_complete(), std::move(asker));
      case Request::kCall:
        return leases.Call(std::move(*request.mutable_call()), std::move(asker));
      case Request::kPutSchedule:
        return PutSchedule(std::move(*request.mutable_put_schedule()), std::move(asker));
      case Request::kDeleteSchedule:
        return context.Tell(std::move(asker),
                            ErrorReply(0, timetable.Delete(request.delete_schedule())));
      case Request::kSync:
        return Sync(*shard, std::move(asker));
      case Request::kList:
      case Request::kListSchedules:
        return listings.Start(request, std::move(asker));
      default:
        return context.Refuse(std::move(asker),
                              absl::UnimplementedError("the kernel is too old for this request"));
    }
  }

  // Each after those that it uses, but for the callbacks.
  Context context;
  WorkingSet jobs{context,
                  {.on_queued = [this](Kind& kind) { scheduler.Wake(kind); },
                   .on_timed = [this] { alarms.Wake(); }}};
  Audience audience{context};
  Outbox outbox{context};
  Lifecycle lifecycle{context, jobs, audience, outbox};
  Intake intake{context, jobs, lifecycle, audience};
  Runner runner{context, jobs, lifecycle, [this](Kind& kind) { scheduler.Wake(kind); }};
  Leases leases{context, jobs, lifecycle};
  Scheduler scheduler{context, jobs, runner, leases, outbox};
  Alarms alarms{context, jobs, lifecycle};
  PostdatedJobs postdated{context, jobs, lifecycle};
  Timetable timetable{context, outbox};
  Listings listings{context};
  ManualChanges manual_changes{context, jobs, lifecycle};

 private:
  void Withdraw(const Request& request, const Asker& asker) {
    if (request.has_offer()) return scheduler.Withdraw(request.offer(), asker);
    if (request.has_hold()) return leases.Withdraw(request.hold(), asker);
    if (request.has_vacate_us()) return runner.vacancy().Withdraw(asker);
    audience.Withdraw(request, asker);
  }

  void Show(JobId id, bool wait, Asker asker) {
    jobs.WithJob(id, [this, wait, asker = std::move(asker)](absl::StatusOr<LiveJob*> job) mutable {
      if (!job.ok()) return context.Refuse(std::move(asker), job.status());
      if (audience.DeferReport(**job, asker, /*details=*/!wait)) return;
      audience.Report(**job, std::move(asker),
                      wait ? Audience::ReplyAbout(**job) : Audience::DetailsOf(**job), wait);
    });
  }

  void ShowState(Shard& shard, Request request, Asker asker) {
    const bool watch = request.has_watch();
    const std::string& key = watch ? request.watch().key() : request.state().key();
    if (!watch && !jobs.Knows(request.state().kind())) {
      return ShowStoredState(request, std::move(asker));
    }
    Kind& kind = jobs.KindNamed(watch ? request.watch().kind() : request.state().kind());
    LiveActor* actor = jobs.Actor(shard, kind, key);
    if (actor != nullptr && jobs.HasState(*actor)) {
      if (audience.DeferState(request, asker, actor->state->size())) return;
      return audience.ShowState(*actor, std::move(asker), watch);
    }
    context.store.AfterLookups(
        [this, request = std::move(request), asker = std::move(asker)]() mutable {
          Handle(std::move(request), std::move(asker));
        });
  }

  void ShowStoredState(const Request& request, Asker asker) {
    ActorLookup actor{request.state().kind(), request.state().key(), /*any_size=*/true};
    context.store.Find(
        std::move(actor), [this, request, asker](const absl::StatusOr<Found>& found) {
          if (!found.ok()) return context.Refuse(asker, found.status());
          if (audience.DeferState(request, asker, found->actors.front().state().size())) return;
          Reply reply;
          reply.mutable_actor()->set_state(found->actors.front().state());
          reply.mutable_actor()->set_version(found->actors.front().version());
          context.Tell(asker, reply);
        });
  }

  void PutSchedule(v1::Schedule schedule, Asker asker) {
    absl::StatusOr<v1::Schedule> stored = timetable.Put(std::move(schedule));
    if (!stored.ok()) return context.Refuse(std::move(asker), stored.status());
    Reply reply;
    *reply.mutable_schedule() = *std::move(stored);
    context.Tell(std::move(asker), reply);
  }

  void Sync(Shard& shard, Asker asker) {
    // The lane need not wait for the fold.
    Reply under_way;
    under_way.set_more(true);
    for (auto job = shard.jobs.begin(); shard.running > 0 && job != shard.jobs.end(); ++job) {
      if (job->second->status != job->second->progress().status())
        under_way.add_running(job->first);
    }
    context.Tell(asker, under_way);
    context.committer.WhenDurable([this, asker = std::move(asker)]() mutable {
      context.store.Sync(
          [this, asker = std::move(asker)]() mutable { context.Tell(std::move(asker), {}); });
    });
  }

  const std::vector<Handler> handlers_;
};

Engine::Engine(Surroundings surroundings, std::vector<Handler> handlers)
    : parts_(std::make_unique<Parts>(std::move(surroundings), std::move(handlers))) {}

Engine::~Engine() {
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (Owns(partition)) Drop(partition);
  }
}

bool Engine::Handle(std::string_view encoded, const std::shared_ptr<Replier>& replier) {
  Asker asker{replier};
  Partition partition = 0;
  std::optional<Arrival> arrival;
  Fields fields(encoded);
  while (fields.Next()) {
    if (fields.field() == Request::kNumberFieldNumber) asker.number = fields.number();
    if (fields.field() == Request::kEncodeFieldNumber) asker.encode = fields.number() != 0;
    if (fields.field() == Request::kDeferLargeFieldNumber) asker.defer_large = fields.number() != 0;
    if (fields.field() == Request::kPartitionFieldNumber)
      partition = fields.number() % kPartitionCount;
    if (fields.field() != Request::kSubmitFieldNumber) continue;
    if (!arrival.has_value()) arrival.emplace();
    if (!arrival->Merge(fields.bytes())) return false;
  }
  if (!fields.ok()) return false;
  if (arrival.has_value()) {
    parts_->Submit(partition, *std::move(arrival), std::move(asker));
    return true;
  }
  Request request;
  if (!Decode(encoded, request)) return false;
  parts_->Handle(std::move(request), std::move(asker));
  return true;
}

void Engine::OnDisconnected() {
  parts_->audience.DropDisconnected();
  parts_->leases.DropDisconnected();
  parts_->scheduler.DropDisconnected();
  parts_->runner.vacancy().DropDisconnected();
}

bool Engine::Owns(Partition partition) const { return parts_->jobs.shard(partition) != nullptr; }

void Engine::Adopt(PartitionImage image, const Takeover& takeover) {
  parts_->context.committer.RaiseTick(image.last_tick);
  Shard& shard = parts_->jobs.Adopt(image);
  parts_->leases.Adopt(shard);
  parts_->runner.Adopt(shard, image, takeover.incarnation);
  parts_->intake.Adopt(image);
  parts_->postdated.Adopt(image);
  parts_->outbox.Adopt(image.partition, std::move(image.outbox));
  parts_->timetable.Adopt(std::move(image.schedules));
  takeover.Settle(shard, parts_->lifecycle);
  parts_->context.stats.partitions.Add(1);
}

bool Engine::Pause(Partition partition) {
  Shard& shard = *parts_->jobs.shard(partition);
  parts_->jobs.Pause(shard);
  return shard.running == 0;
}

void Engine::Drop(Partition partition) {
  parts_->runner.Drop(*parts_->jobs.shard(partition));
  parts_->intake.Drop(partition);
  parts_->timetable.Drop(partition);
  parts_->outbox.Drop(partition);
  parts_->audience.Drop(partition);
  parts_->jobs.Drop(*parts_->jobs.shard(partition));
  parts_->context.stats.partitions.Add(-1);
}

void Engine::WhenDurable(Callback callback) {
  parts_->context.committer.WhenDurable(std::move(callback));
}

}  // namespace gyre
