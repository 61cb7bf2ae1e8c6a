#include "services/engine/engine.h"

#include <optional>
#include <utility>

#include "services/engine/access/audit_expiry.h"
#include "services/engine/access/scope_check.h"
#include "services/engine/access/token_table.h"
#include "services/engine/admission/inbox_reader.h"
#include "services/engine/admission/intake.h"
#include "services/engine/dispatch/handler_dispatcher.h"
#include "services/engine/dispatch/worker_dispatcher.h"
#include "services/engine/flow/borrower.h"
#include "services/engine/flow/coordinator.h"
#include "services/engine/lifecycle/manual_changes.h"
#include "services/engine/ownership.h"
#include "services/engine/query/listings.h"
#include "services/engine/query/reads.h"
#include "services/engine/query/why.h"
#include "services/engine/time/alarms.h"
#include "services/engine/time/catch_up.h"
#include "services/engine/time/postdated_jobs.h"
#include "services/engine/time/timetable.h"
#include "services/protocol/audit.h"
#include "services/protocol/placement.h"

namespace gyre {

class Engine::Parts final : private Ownership::Holder {
 public:
  Parts(Engine& engine, uint64_t incarnation, Surroundings surroundings, StoreAccess access,
        std::vector<Handler> handlers, absl::AnyInvocable<void(uint64_t)> on_settled)
      : handlers_(std::move(handlers)),
        store_(engine, std::move(access), surroundings.stats.commit,
               {.on_durable = [this] { context_.committer.OnDurable(); },
                .on_checkpointed =
                    [this](JournalPosition position, BlockRange blocks) {
                      context_.committer.OnCheckpointed(position);
                      jobs_.cache().OnCheckpointed(position.commits, blocks);
                      jobs_.histories().OnCheckpointed(position.commits);
                      jobs_.kinds().ForgetUnused();
                    }}),
        context_(std::move(surroundings), engine, store_),
        ownership_(context_, incarnation, *this, std::move(on_settled)) {
    for (const Handler& handler : handlers_) {
      Kind& kind = jobs_.kinds().Named(handler.kind);
      kind.handler = &handler;
      kind.stats.Set(KindUse::kHandler, true);
      kind.stats->served.Set(1);
    }
  }

  ~Parts() override {
    for (Partition partition = 0; partition < kPartitionCount; ++partition) {
      if (Owns(partition)) Drop(partition);
    }
  }

  void Handle(const Request& request, Asker asker) {
    if (std::holds_alternative<Submission>(*request.body))
      return intake_.Submit(request, std::move(asker));
    if (std::holds_alternative<Completion>(*request.body)) return leases_.Complete(request, asker);
    if (std::holds_alternative<Steps>(*request.body)) return leases_.Record(request, asker);
    const auto& ask = std::get<internal::Request>(*request.body);
    asker.defer_large = ask.defer_large();
    if (request.withdraw) return Withdraw(request.partition, ask, asker);
    switch (ask.ask_case()) {
      case Ask::kOffer:
        return workers_.Offer(ask.offer(), std::move(asker));
      case Ask::kPull:
        return workers_.Pull(ask.pull(), std::move(asker));
      case Ask::kRecall:
        return workers_.Recall(ask.recall(), asker);
      case Ask::kVacateUs:
        return runner_.vacancy().Ask(absl::Microseconds(ask.vacate_us()), std::move(asker));
      default:
        if (!Owns(request.partition)) return context_.Refuse(asker, Context::NotOwned());
        if (asker.scope() == nullptr) return HandleAsOwner(request, std::move(asker));
        return CheckScope(context_, jobs_, ask, asker,
                          [this, request, asker] { HandleAsOwner(request, asker); });
    }
  }

  void OnDisconnected() {
    intake_.DropDisconnected();
    subscribers_.DropDisconnected();
    leases_.DropDisconnected();
    workers_.DropDisconnected();
    runner_.vacancy().DropDisconnected();
    if (coordinating_.has_value()) {
      coordinating_->flow.DropDisconnected();
      coordinating_->tokens.DropDisconnected();
    }
  }

  Store& store() { return store_; }
  Ownership& ownership() { return ownership_; }

 private:
  using Ask = internal::Request;

  // What only the owner of the coordinator's partition has.
  struct Coordinating {
    Coordinating(Context& context, WorkingSet& jobs, Outbox& outbox, const FlowRows& rows)
        : flow(context, rows, jobs.rules()),
          tokens(context, rows),
          audit_expiry(context),
          inbox_reader(context, jobs.cache(), outbox) {}

    Coordinator flow;
    TokenTable tokens;
    AuditExpiry audit_expiry;
    InboxReader inbox_reader;
  };

  void HandleAsOwner(const Request& request, Asker asker) {
    OwnedPartition& owned = *jobs_.owned(request.partition);
    const Ask& ask = std::get<Ask>(*request.body);
    Workflows::Ask shared(request.body, &ask);
    const auto for_history = [&](JobId job) {
      workflows_.Handle(job, std::move(shared), std::move(asker));
    };
    switch (ask.ask_case()) {
      case Ask::kGet:
        return reads_.ShowJob(ask.get(), /*wait=*/false, asker);
      case Ask::kWait:
        return reads_.ShowJob(ask.wait(), /*wait=*/true, asker);
      case Ask::kLog:
        return reads_.ShowLog(ask.log(), asker);
      case Ask::kState:
      case Ask::kWatch:
        return reads_.ShowState(owned.number, ask, asker);
      case Ask::kHead:
        return reads_.ShowHead(owned.number, ask.head(), asker);
      case Ask::kSignal:
        return for_history(JobOf(ask.signal().id()));
      case Ask::kHistory:
        return for_history(JobOf(ask.history().id()));
      case Ask::kRewind:
        return for_history(JobOf(ask.rewind().id()));
      case Ask::kNotice:
        if (ask.notice().has_snooze()) return HandleAsCoordinator(ask, std::move(asker));
        return for_history(ask.notice().to());
      case Ask::kWhy:
        return why_.Explain(std::move(shared), std::move(asker));
      case Ask::kChangeFlow:
      case Ask::kListFlow:
      case Ask::kFollow:
      case Ask::kExchange:
      case Ask::kCreateToken:
      case Ask::kRevokeToken:
      case Ask::kListTokens:
      case Ask::kFollowTokens:
        return HandleAsCoordinator(ask, std::move(asker));
      case Ask::kSync:
        return reads_.Sync(owned, asker);
      case Ask::kCatchUp:
        jobs_.rules().EndSnoozes();
        if (coordinating_.has_value()) coordinating_->flow.Wake();
        if (owned.number == kCoordinatorPartition) coordinating_->audit_expiry.Wake();
        return catch_up_.Ask(owned.number, std::move(asker));
      case Ask::kList:
      case Ask::kCountErrors:
      case Ask::kChangeJobs:
      case Ask::kFindActors:
      case Ask::kListSchedules:
      case Ask::kPurge:
      case Ask::kListAudit:
      case Ask::kTree:
        return listings_.Start(ask, std::move(asker));
      case Ask::kLocate:
        return receipts_.Locate(ask.locate(), asker);
      case Ask::kCancel:
        return manual_changes_.Cancel(ask.cancel(), ask.force(), std::move(asker));
      case Ask::kRetry:
        return manual_changes_.Retry(ask.retry(), std::move(asker));
      case Ask::kErase:
        return manual_changes_.Erase(ask.erase(), std::move(asker));
      case Ask::kEraseState:
        return manual_changes_.EraseState(owned.number, ask.erase_state(), asker);
      case Ask::kAudit:
        context_.committer.Open().SetFlowRow(AuditRow(ask.audit(), MicrosOf(ask.audit().time())));
        return context_.Tell(asker, {});
      case Ask::kHold:
        return leases_.Hold(ask, std::move(asker));
      case Ask::kNotes:
        return leases_.TakeNotes(ask.notes(), asker);
      case Ask::kLoss:
        return leases_.ReportLoss(ask.loss(), asker);
      case Ask::kCall:
        return leases_.PassOn(ask.call().lease(), std::move(shared), std::move(asker));
      case Ask::kOperation:
        return leases_.PassOn(ask.operation().lease(), std::move(shared), std::move(asker));
      case Ask::kPutSchedule:
      case Ask::kDeleteSchedule:
        return timetable_.Handle(ask, asker);
      default:
        return context_.Refuse(asker,
                               absl::UnimplementedError("the kernel is too old for this request"));
    }
  }

  void HandleAsCoordinator(const Ask& ask, Asker asker) {
    if (!coordinating_.has_value()) return context_.Refuse(asker, Context::NotOwned());
    Coordinator& flow = coordinating_->flow;
    if (ask.has_exchange()) return flow.Exchange(ask.exchange(), asker);
    if (ask.has_follow()) return flow.Follow(ask.follow(), std::move(asker));
    if (ask.has_list_flow()) return flow.List(ask.list_flow(), asker);
    if (ask.has_change_flow()) return flow.Change(ask, std::move(asker));
    if (ask.has_notice()) return flow.AddSnooze(ask.notice().snooze(), asker);
    coordinating_->tokens.Handle(ask, std::move(asker));
  }

  void Withdraw(Partition partition, const Ask& ask, const Asker& asker) {
    if (ask.has_offer()) return workers_.Withdraw(ask.offer(), asker);
    if (ask.has_hold()) return leases_.Withdraw(ask.hold(), asker);
    if (ask.has_vacate_us()) return runner_.vacancy().Withdraw(asker);
    if (ask.has_follow() && coordinating_.has_value()) return coordinating_->flow.Withdraw(asker);
    subscribers_.Withdraw(partition, ask, asker);
  }

  bool HandOver(const LiveJob& job, const ManualChanges::Change& change) {
    const bool has_history = job.progress().workflow().entries() > 0;
    const bool retry = change.action == ManualChanges::Action::kRetry;
    if (retry && (has_history || workflows_.retrying())) {
      workflows_.Retry(job.id(), change.asker);
    } else if (!retry && has_history) {
      workflows_.Handle(job.id(), std::make_shared<Ask>(change.AsRequest()), change.asker);
    } else {
      return false;
    }
    return true;
  }

  void Wake(Kind& kind) { kind.handler != nullptr ? local_.Wake(kind) : workers_.Wake(kind); }

  bool Owns(Partition partition) const override { return jobs_.owned(partition) != nullptr; }

  void Adopt(PartitionImage image, const Takeover& takeover) override {
    context_.committer.RaiseTick(image.last_tick);
    borrower_.OnPartitionsChanged();
    OwnedPartition& owned = jobs_.Adopt(image);
    if (image.partition == kCoordinatorPartition) {
      coordinating_.emplace(context_, jobs_, outbox_, *image.flow);
    }
    leases_.Adopt(owned);
    runner_.Adopt(owned, image, takeover.incarnation);
    receipts_.Adopt(image);
    postdated_.Adopt(image);
    outbox_.Adopt(image.partition, std::move(image.outbox));
    timetable_.Adopt(std::move(image.schedules));
    takeover.Settle(owned, lifecycle_);
    context_.stats.partitions.Add(1);
  }

  bool Pause(Partition partition) override {
    OwnedPartition& owned = *jobs_.owned(partition);
    jobs_.Pause(owned);
    return owned.running == 0;
  }

  void Drop(Partition partition) override {
    borrower_.OnPartitionsChanged();
    if (partition == kCoordinatorPartition) coordinating_.reset();
    workflows_.Drop(partition);
    runner_.Drop(*jobs_.owned(partition));
    receipts_.Drop(partition);
    timetable_.Drop(partition);
    outbox_.Drop(partition);
    subscribers_.Drop(partition);
    jobs_.Drop(*jobs_.owned(partition));
    context_.stats.partitions.Add(-1);
  }

  // Each after those that it uses, but for the callbacks.
  const std::vector<Handler> handlers_;
  Store store_;
  Context context_;
  WorkingSet jobs_{
      context_,
      {.ready = {.on_queued = [this](Kind& kind) { Wake(kind); },
                 .on_grouped = [this](Kind& kind) { survey_.Add(kind); },
                 .on_left = [this](Gate& gate) { gates_.OnLeft(gate); },
                 .on_ended = [this](Gate& gate, size_t jobs) { gates_.OnEnded(gate, jobs); }},
       .on_limits = [this] { gates_.Recount(); },
       .on_timed = [this](Kind* kind) { alarms_.Wake(kind); },
       .on_lease_divided = [this](const Run& shared,
                                  LiveJob& job) { leases_.Divide(shared, job); }}};
  Subscribers subscribers_{context_};
  Outbox outbox_{context_, [this](const Request& request, const Asker& asker) {
                   const bool owned = Owns(request.partition);
                   if (owned) Handle(request, asker);
                   return owned;
                 }};
  Lifecycle lifecycle_{context_, jobs_, subscribers_, outbox_};
  Receipts receipts_{context_};
  Admission admission_{context_, jobs_, lifecycle_, subscribers_, receipts_, outbox_};
  Intake intake_{context_, jobs_, admission_};
  Workflows workflows_{{context_, jobs_, lifecycle_, outbox_}};
  Runner runner_{context_, jobs_, lifecycle_, workflows_, [this](Kind& kind) { Wake(kind); }};
  Leases leases_{context_, jobs_, lifecycle_, workflows_};
  Borrower borrower_{context_, jobs_};
  Gates& gates_ = borrower_.gates();
  std::optional<Coordinating> coordinating_;
  Picker picker_{context_, jobs_, lifecycle_, outbox_, gates_};
  Survey survey_{context_, jobs_, gates_};
  HandlerDispatcher local_{context_, picker_, survey_, runner_};
  WorkerDispatcher workers_{context_, jobs_, picker_, survey_, leases_};
  Alarms alarms_{context_, jobs_, lifecycle_};
  PostdatedJobs postdated_{context_, jobs_, lifecycle_};
  Timetable timetable_{context_, outbox_};
  CatchUp catch_up_{context_, jobs_, outbox_, alarms_, timetable_};
  Reads reads_{context_, jobs_, subscribers_};
  Why why_{context_, jobs_, reads_, workflows_};
  Listings listings_{context_};
  ManualChanges manual_changes_{
      context_, jobs_, lifecycle_,
      [this](const LiveJob& job, const auto& change) { return HandOver(job, change); }};
  Ownership ownership_;
};

Engine::Engine(Birth& birth, uint64_t incarnation, Surroundings surroundings, StoreAccess store,
               std::vector<Handler> handlers, absl::AnyInvocable<void(uint64_t)> on_settled)
    : Service(birth, ServiceId::kEngine),
      parts_(std::make_unique<Parts>(*this, incarnation, std::move(surroundings), std::move(store),
                                     std::move(handlers), std::move(on_settled))) {}

Engine::~Engine() = default;

void Engine::Handle(std::vector<Request> requests, std::shared_ptr<Replier> replier) {
  for (Request& request : requests) {
    request.partition %= kPartitionCount;
    parts_->Handle(
        request,
        {.replier = replier, .number = request.number, .caller = std::move(request.caller)});
  }
}

void Engine::OnDisconnected() { parts_->OnDisconnected(); }

void Engine::SetPlan(std::shared_ptr<const internal::Plan> plan) {
  parts_->ownership().SetPlan(std::move(plan));
}

Store& Engine::store() { return parts_->store(); }

}  // namespace gyre
