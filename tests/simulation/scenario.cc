#include "tests/simulation/scenario.h"

#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/sleep.h"
#include "services/engine/commit/context.h"
#include "services/protocol/records.h"
#include "tests/simulation/application.h"
#include "tests/simulation/client.h"
#include "tests/simulation/customers.h"
#include "tests/simulation/flow_control.h"
#include "tests/simulation/job_worker.h"
#include "tests/simulation/keys.h"
#include "tests/simulation/mender.h"
#include "tests/simulation/notes.h"
#include "tests/simulation/reviver.h"
#include "tests/simulation/rewinder.h"
#include "tests/simulation/run_client.h"
#include "tests/simulation/schedules.h"
#include "tests/simulation/tokens.h"
#include "tests/simulation/workflow_client.h"
#include "tests/simulation/workflow_worker.h"

namespace gyre::simulation {
namespace {

constexpr int64_t kFaultsLastNs = 1000 * kMs;
constexpr int64_t kPatienceNs = 60'000 * kMs;
// Such a run takes several times as long.
constexpr uint64_t kFlowControlEvery = 5;

// Does in a kernel what a worker does outside. An attempt that fails must leave no trace.
Task<Result> Relay(Job& job, Cluster& cluster, History& history) {
  World& world = cluster.world();
  const Nature nature = NatureOf(job.payload());
  if (IsPoison(nature)) {
    if (world.OneIn(2)) co_await Sleep(absl::Milliseconds(world.Below(10)));
    cluster.Kill(ParseJobId(job.id()).value_or(0), nature);
    co_await Sleep(absl::Hours(1));
  }
  if (nature == Nature::kSlow) co_await Sleep(absl::Nanoseconds(kSlowNs));
  const std::string state = std::string(job.state()).append(job.payload());
  const std::string& log_key = history.ActorOf("relay", std::string(job.key())).log_key;
  job.SetState(state);
  job.Send({.kind = "log", .key = log_key, .payload = job.payload()});
  job.Emit(std::string(job.payload()));
  if (world.Fault(3)) co_await Sleep(absl::Milliseconds(world.Below(30)));
  if (world.Fault(8)) co_return absl::InternalError("not this time");
  co_return "0:" + state;
}

Task<Result> Chore(Job& job, World& world, History& history) {
  history.Ran(std::string(job.payload()), job.id());
  if (world.OneIn(4)) job.Log(job.payload());
  if (world.Fault(3)) co_await Sleep(absl::Milliseconds(world.Below(30)));
  if (world.Fault(8)) co_return absl::InternalError("not this time");
  co_return absl::StrCat("0:", std::string(job.payload()));
}

Task<Result> Tally(Job& job, World& world) {
  job.SetState(std::string(job.state()).append(job.payload()));
  if (world.Fault(3)) co_await Sleep(absl::Milliseconds(world.Below(60)));
  if (world.Fault(8)) co_return absl::InternalError("not this time");
  co_return std::string(job.payload());
}

class Scenario {
 public:
  Scenario(uint64_t seed, const std::string& folder, const RunOptions& options)
      : world_(seed),
        disk_{world_, folder, options.fenced},
        has_flow_control_(options.flow_control ||
                          seed % kFlowControlEvery == kFlowControlEvery - 1),
        cluster_(disk_, Handlers(), has_flow_control_) {
    for (const char* kind : {"work", "work", "relay"}) AddActor(kind);
    if (cluster_.has_poison()) {
      for (const char* kind : {"work", "work", "relay", "relay"}) AddActor(kind);
    }
    for (int i = 0; i < 2; ++i) workers_.emplace_back(cluster_, history_);
    for (int i = 0; i < 2; ++i) workflow_workers_.emplace_back(cluster_, workflows_);
    if (has_flow_control_) {
      customers_.emplace(cluster_);
      if (!cluster_.has_expiry()) workloads_.push_back(&mender_);
      flow_control_.emplace(
          cluster_, disk_, [this](const auto& condition) { return RunUntil(condition); },
          [this](const internal::Request& request) { return Ask(request); });
    }
  }

  void Run() {
    const int64_t faults_last_ns = cluster_.has_poison() ? kFaultsLastNs / 2 : kFaultsLastNs;
    has_flow_control_ ? RunWithLulls(faults_last_ns) : RunFor(faults_last_ns);
    cluster_.CalmDown();
    if (has_flow_control_) flow_control_->EndPauses();
    if (!RunUntil([this] { return history_.AllFinished(); })) ReportUnfinished();
    if (!RunUntil([this] { return disk_.inbox.AllTaken(); })) Violation("the inbox never emptied");
    if (!RunUntil([this] { return std::ranges::all_of(workflows_, &SeenWorkflow::over); })) {
      const std::string& id = std::ranges::find(workflows_, false, &SeenWorkflow::over)->id;
      Violation("a workflow never finished: " + Why(ParseJobId(id).value_or(0)));
    }
    if (!RunUntil([this] { return !customers_ || customers_->done(); }))
      Violation("a purge never ended");
    if (!RunUntil([this] { return std::ranges::all_of(workloads_, &Workload::done); })) {
      Violation("a request was never answered");
    }
    if (has_flow_control_) {
      // The probes measure time, which a client or a worker loses when its kernel goes.
      RunUntil([this] { return !cluster_.has_strays(); });
      flow_control_->Probe();
    }
    if (world_.OneIn(4)) Overrun();
    cluster_.CrashAll();
    RunUntil([this] { return cluster_.Any() != nullptr; });
    // Long enough for every follow-up to arrive, and to arrive again if it were going to.
    RunFor(400 * kMs);
    if (cluster_.has_expiry()) AwaitExpiry();
    const auto ask = [this](const internal::Request& request) { return Ask(request); };
    history_.Check(ask);
    application_.Check(ask);
    CheckNotes(history_, ask);
    history_.CheckKeyless(ask, cluster_.has_expiry(), cluster_.Any()->StatsFor(kUnservedKind));
    for (const SeenWorkflow& workflow : workflows_) workflow.Check(ask, cluster_.has_expiry());
    for (Workload* workload : workloads_) workload->Check(ask);
    if (has_flow_control_) flow_control_->Check();
    if (customers_.has_value()) customers_->Check(ask);
  }

 private:
  std::vector<Handler> Handlers() {
    std::vector<Handler> handlers = {
        {"log", AppendToState},
        {kBrokenKind, [](Job&) -> Task<Result> { co_return Permanent("it is broken"); }},
        {kLingeringKind, [this](Job& job) { return schedules_.Linger(job); }},
        {kOffspringKind, [this](Job& job) { return reviver_.ServeChild(job); }},
        {kParentKind, [this](Job& job) { return reviver_.ServeParent(job); }},
        {kRewoundKind, [this](Job& job) { return rewinder_.Serve(job); }},
        {kTallyKind, [this](Job& job) { return Tally(job, world_); }},
        {kHandlersKind, [this](Job& job) { return Chore(job, world_, history_); }},
        {"relay", [this](Job& job) { return Relay(job, cluster_, history_); }}};
    if (!has_flow_control_) return handlers;
    handlers.push_back({kTenantKinds[1], [this](Job& job) { return flow_control_->Serve(job); }});
    for (Handler& handler : handlers) {
      handler.handle = [this, handle = handler.handle](Job& job) {
        return flow_control_->Observe(job, handle(job));
      };
    }
    return handlers;
  }

  // A new coordinator lends at no rate for a second or so, which is longer than it would last. So
  // that faults meet rates in use, they come in bouts.
  void RunWithLulls(int64_t faults_last_ns) {
    constexpr int kBouts = 4;
    for (int bout = 0; bout < kBouts; ++bout) {
      world_.lull = true;
      if (world_.OneIn(10)) StallForLong();
      RunFor(world_.Below(1500 * kMs));
      world_.lull = false;
      RunFor(world_.Below(2 * faults_last_ns / kBouts));
    }
  }

  // It outlasts the coordinator's wait for a change to be confirmed. Only in a lull does a
  // coordinator live so long, and the stall ends there, since the checks expect none past the
  // faults.
  void StallForLong() {
    constexpr int64_t kStallNs = 1500 * kMs;
    Kernel* const owner = cluster_.Find(cluster_.OwnerOf(world_.Below(kPartitionsInUse)));
    if (owner == nullptr) return;
    Trace(absl::StrCat("kernel ", owner->id(), "'s disk stalls for long"));
    owner->StallDisk(kStallNs);
    RunFor(kStallNs);
  }

  void AddActor(const std::string& kind) {
    history_.actors.push_back({kind, KeyInUse(world_, kind), KeyInUse(world_, "log")});
    clients_.emplace_back(cluster_, history_.actors.back(), history_.actors.size());
  }

  // Only a worker that is in touch keeps its key past a timeout, so the last fault must be over.
  void Overrun() {
    RunFor(500 * kMs);
    for (const Nature nature : {Nature::kOverrunning, Nature::kPlain})
      clients_.front().Submit(nature);
    if (!RunUntil([this] { return history_.AllFinished(); })) ReportUnfinished();
  }

  // A job that was too young to expire at the restart waits for the next look at the clock.
  void AwaitExpiry() {
    for (const KeylessJob& job : history_.keyless) {
      if (job.refused || job.status != v1::JOB_STATUS_CANCELLED) continue;
      if (Ask(GetRequest(job.id)).report().has_job())
        return RunFor(absl::ToInt64Nanoseconds(kCheckWallClockEvery));
    }
  }

  // Returns false if that takes too long.
  bool RunUntil(const std::function<bool()>& condition) {
    for (const int64_t limit_ns = world_.now_ns() + kPatienceNs; !condition();) {
      if (world_.now_ns() > limit_ns) return false;
      cluster_.Step();
      for (Client& client : clients_) client.Step();
      run_client_.Step();
      application_.Step();
      for (JobWorker& worker : workers_) worker.Step();
      workflow_client_.Step();
      for (WorkflowWorker& worker : workflow_workers_) worker.Step();
      if (has_flow_control_) flow_control_->Step();
      if (customers_.has_value()) customers_->Step();
      token_follower_.Step();
      for (Workload* workload : workloads_) workload->Step();
    }
    return true;
  }

  void ReportUnfinished() {
    for (const SeenActor& actor : history_.actors) {
      const auto job = std::ranges::find(
          actor.jobs, false, [](const SentJob& each) { return each.outcome.has_value(); });
      if (job == actor.jobs.end()) continue;
      Violation(job->spec.payload() + " never finished: " + Why(ParseJobId(job->id).value_or(0)));
    }
    for (const KeylessJob& job : history_.keyless) {
      if (!job.finished()) Violation(job.spec.payload() + " never finished: " + Why(job.id));
    }
  }

  std::string Why(JobId job) {
    internal::Request why;
    why.set_why(job);
    return TryAsk(why).value_or(internal::Reply()).ShortDebugString();
  }

  void RunFor(int64_t time_ns) {
    RunUntil([this, end_ns = world_.now_ns() + time_ns] { return world_.now_ns() >= end_ns; });
  }

  internal::Reply Ask(const internal::Request& request) {
    std::optional<internal::Reply> answer = TryAsk(request);
    if (!answer.has_value()) Violation("a read was never answered");
    return *std::move(answer);
  }

  // Gives nothing if that takes too long, or the kernel dies, as it may while poison is left.
  std::optional<internal::Reply> TryAsk(const internal::Request& request) {
    std::optional<internal::Reply> answer;
    Kernel* const kernel = cluster_.Any();
    if (kernel == nullptr) return answer;
    Router& router = kernel->router();
    auto requester = std::make_shared<Requester>(router, router, [&answer](const Answer& given) {
      if (given.aborted) Violation(given.head().report().message());
      if (!given.head().more()) answer = given.head();
    });
    requester->Send(0, request);
    // The kernel keeps it, since it must not outlive the router.
    const void* const key = requester.get();
    kernel->guests()[key] = std::move(requester);
    const auto lives = [this, id = kernel->id()] { return cluster_.Find(id) != nullptr; };
    RunUntil([&] { return answer.has_value() || !lives(); });
    if (lives()) kernel->guests().erase(key);
    return answer;
  }

  World world_;
  Disk disk_;
  History history_;
  SeenWorkflows workflows_;
  const bool has_flow_control_;
  Cluster cluster_;
  std::list<Client> clients_;
  RunClient run_client_{cluster_, history_};
  Application application_{cluster_, disk_.inbox};
  std::list<JobWorker> workers_;
  WorkflowClient workflow_client_{cluster_, workflows_};
  std::list<WorkflowWorker> workflow_workers_;
  std::optional<FlowControl> flow_control_;
  std::optional<Customers> customers_;
  Schedules schedules_{cluster_, disk_};
  Reviver reviver_{cluster_};
  Rewinder rewinder_{cluster_};
  Mender mender_{cluster_};
  TokenFollower token_follower_{cluster_};
  TokenKeeper token_keeper_{cluster_, token_follower_};
  std::vector<Workload*> workloads_ = {&schedules_, &reviver_, &rewinder_, &token_keeper_};
};

}  // namespace

void RunScenario(uint64_t seed, const std::string& folder, const RunOptions& options) {
  Scenario(seed, folder, options).Run();
}

}  // namespace gyre::simulation
