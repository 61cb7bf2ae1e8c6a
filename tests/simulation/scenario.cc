#include "tests/simulation/scenario.h"

#include <list>

#include "absl/strings/str_cat.h"
#include "kernel/sleep.h"
#include "services/engine/time/alarms.h"
#include "services/protocol/records.h"
#include "tests/simulation/client.h"
#include "tests/simulation/run_client.h"
#include "tests/simulation/worker.h"
#include "tests/simulation/workflow_client.h"
#include "tests/simulation/workflow_worker.h"

namespace gyre::simulation {
namespace {

constexpr int64_t kFaultsLastNs = 1000 * kMs;
constexpr int64_t kPatienceNs = 60'000 * kMs;

std::string KeyInUse(World& world, const std::string& kind) {
  while (true) {
    std::string key = absl::StrCat("key", world.Below(int64_t{1} << 40));
    if (HashActor(kind, key) % kPartitionCount < kPartitionsInUse) return key;
  }
}

Task<Result> Log(Job& job) {
  job.SetState(std::string(job.state()).append(job.payload()));
  co_return "";
}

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
  if (world.Fault(3)) co_await Sleep(absl::Milliseconds(world.Below(30)));
  if (world.Fault(8)) co_return absl::InternalError("not this time");
  co_return "0:" + state;
}

Task<Result> Chore(Job& job, World& world, History& history) {
  history.Ran(std::string(job.payload()), job.id());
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
  Scenario(uint64_t seed, const std::string& folder, bool fenced)
      : world_(seed),
        disk_{world_, folder, fenced},
        cluster_(disk_, {{"log", Log},
                         {kTallyKind, [this](Job& job) { return Tally(job, world_); }},
                         {kHandlersKind, [this](Job& job) { return Chore(job, world_, history_); }},
                         {"relay", [this](Job& job) { return Relay(job, cluster_, history_); }}}) {
    for (const char* kind : {"work", "work", "relay"}) AddActor(kind);
    if (cluster_.has_poison()) {
      for (const char* kind : {"work", "work", "relay", "relay"}) AddActor(kind);
    }
    for (int i = 0; i < 2; ++i) workers_.emplace_back(cluster_, history_);
    for (int i = 0; i < 2; ++i) workflow_workers_.emplace_back(cluster_, workflows_);
  }

  void Run() {
    RunFor(cluster_.has_poison() ? kFaultsLastNs / 2 : kFaultsLastNs);
    cluster_.CalmDown();
    if (!RunUntil([this] { return history_.AllFinished(); })) ReportUnfinished();
    if (!RunUntil([this] { return std::ranges::all_of(workflows_, &SeenWorkflow::over); })) {
      internal::Request get;
      get.set_get(
          ParseJobId(std::ranges::find(workflows_, false, &SeenWorkflow::over)->id).value_or(0));
      Violation("a workflow never finished: " + Ask(get).ShortDebugString());
    }
    if (world_.OneIn(4)) Overrun();
    cluster_.CrashAll();
    RunUntil([this] { return cluster_.Any() != nullptr; });
    // Long enough for every follow-up to arrive, and to arrive again if it were going to.
    RunFor(400 * kMs);
    if (cluster_.has_expiry()) AwaitExpiry();
    const auto ask = [this](const internal::Request& request) { return Ask(request); };
    history_.Check(ask);
    history_.CheckKeyless(ask, cluster_.has_expiry(), cluster_.Any()->StatsFor(kUnservedKind));
    for (const SeenWorkflow& workflow : workflows_) workflow.Check(ask, cluster_.has_expiry());
  }

 private:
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
      internal::Request get;
      get.set_get(job.id);
      if (Ask(get).report().has_job())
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
      for (WorkerProcess& worker : workers_) worker.Step();
      workflow_client_.Step();
      for (WorkflowWorker& worker : workflow_workers_) worker.Step();
    }
    return true;
  }

  void ReportUnfinished() {
    for (const SeenActor& actor : history_.actors) {
      const auto job = std::ranges::find(
          actor.jobs, false, [](const SentJob& each) { return each.outcome.has_value(); });
      if (job == actor.jobs.end()) continue;
      internal::Request get;
      get.set_get(ParseJobId(job->id).value_or(0));
      Violation(job->spec.payload() + " never finished: " + Ask(get).ShortDebugString());
    }
    for (const KeylessJob& job : history_.keyless) {
      if (!job.finished()) Violation(job.spec.payload() + " never finished");
    }
  }

  void RunFor(int64_t time_ns) {
    RunUntil([this, end_ns = world_.now_ns() + time_ns] { return world_.now_ns() >= end_ns; });
  }

  internal::Reply Ask(const internal::Request& request) {
    std::optional<internal::Reply> answer;
    Router& router = cluster_.Any()->router();
    Requester requester(router, router, [&answer](const Answer& given) {
      if (given.aborted) Violation(given.head().report().message());
      answer = given.head();
    });
    requester.Send(0, request);
    if (!RunUntil([&] { return answer.has_value(); })) Violation("a read was never answered");
    return answer.value_or(internal::Reply());
  }

  World world_;
  Disk disk_;
  History history_;
  SeenWorkflows workflows_;
  Cluster cluster_;
  std::list<Client> clients_;
  RunClient run_client_{cluster_, history_};
  std::list<WorkerProcess> workers_;
  WorkflowClient workflow_client_{cluster_, workflows_,
                                  [this](const char* kind) { return KeyInUse(world_, kind); }};
  std::list<WorkflowWorker> workflow_workers_;
};

}  // namespace

void RunScenario(uint64_t seed, const std::string& folder, bool fenced) {
  Scenario(seed, folder, fenced).Run();
}

}  // namespace gyre::simulation
