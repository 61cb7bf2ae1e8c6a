#include "services/supervisor/observe/observer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/time_util.h"
#include "kernel/clock.h"
#include "services/common/version.h"
#include "services/json/flow_json.h"
#include "services/json/status_json.h"
#include "services/metrics/exposition.h"
#include "services/security/access.h"
#include "services/supervisor/observe/scoped_answer.h"

namespace gyre {
namespace {

using google::protobuf::util::TimeUtil;

template <typename Map>
typename Map::mapped_type FindOrEmpty(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type() : found->second;
}

void AddFigures(const SlotFigures& now, const MetricsHistory::Latest::Slot& latest,
                v1::Kernel& kernel) {
  *kernel.mutable_lag() =
      TimeUtil::NanosecondsToDuration(static_cast<int64_t>(latest.lag_seconds * 1e9));
  for (size_t i = 0; i < kPhaseNames.size(); ++i) {
    v1::PhaseTime& time = *kernel.add_phases();
    time.set_phase(std::string(kPhaseNames[i]));
    time.set_share(latest.phases[i] * kernel.utilization());
  }
  kernel.set_pool_busy_threads(now.pool_busy_threads);
  kernel.set_pool_queued_tasks(now.pool_queued_tasks);
}

void AddFigures(const KindFigures& figures, v1::Kind& kind) {
  kind.set_served(figures.served);
  kind.set_blocked(figures.blocked);
  kind.set_queued(figures.queued);
  kind.set_running(figures.running);
  kind.set_scheduled(figures.scheduled);
  kind.set_waiting(figures.waiting);
  kind.set_retrying(figures.retrying);
  kind.set_mismatched(figures.mismatched);
  kind.set_failed(figures.failed_kept);
  kind.set_worker_slots(figures.worker_slots);
  *kind.mutable_oldest_queued() = TimeUtil::NanosecondsToDuration(figures.oldest_queued_age_ns);
  if (figures.paused_ns > 0) {
    *kind.mutable_paused_for() = TimeUtil::NanosecondsToDuration(figures.paused_ns);
  }
}

internal::AdminCall CallFor(const HttpRequest& request) {
  internal::AdminCall call;
  *call.mutable_caller() = *request.caller;
  return call;
}

HttpResponse ListResponse(const char* name, const std::vector<JsonObject>& items, bool incomplete) {
  JsonObject json;
  json.Objects(name, items);
  if (incomplete) json.Bool("incomplete", true);
  return JsonResponse(json);
}

bool QueryHas(const HttpRequest& request, std::string_view pair) {
  return absl::StrContains(absl::StrCat("&", request.query, "&"),
                           absl::StrCat("&", std::string(pair), "&"));
}

}  // namespace

Observer::Observer(Loop& loop, const Fleet& fleet, Router& router, const SupervisorOptions& options)
    : fleet_(fleet), options_(options), survey_(router, fleet.node()), sampler_(loop) {
  sampler_.StartInterval(absl::Seconds(1), [this] { Sample(); });
}

void Observer::Sample() {
  std::vector<double> utilization;
  for (const v1::Kernel& kernel : fleet_.health().Describe()) {
    utilization.push_back(kernel.utilization());
  }
  history_.Record(MonotonicNs(), fleet_.metrics().Read(), std::move(utilization));
}

Task<internal::AdminAnswer> Observer::Answer(internal::AdminCall call) {
  internal::AdminAnswer answer;
  answer.set_number(call.number());
  if (call.has_status()) {
    v1::StatusResponse& status = *answer.mutable_status() = OwnStatus();
    if (call.status().cluster()) status = co_await survey_.Status(status);
  } else if (call.has_list_stalls()) {
    v1::ListStallsResponse& stalls = *answer.mutable_list_stalls() = fleet_.ListStalls();
    if (call.list_stalls().cluster()) stalls = co_await survey_.Stalls(stalls);
  } else {
    v1::ListWorkersResponse workers = co_await survey_.Workers();
    *answer.mutable_list_workers() = std::move(workers);
  }
  NarrowFor(call.caller(), answer);
  co_return answer;
}

v1::StatusResponse Observer::OwnStatus() const {
  v1::StatusResponse status;
  status.set_version(std::string(kVersion));
  status.set_pid(getpid());
  status.set_cause(fleet_.health().WhyNotReady().ToString());
  status.set_ready(status.cause().empty());
  status.set_max_payload_bytes(options_.kernel.max_payload_bytes());
  status.set_pool_threads(options_.kernel.pool_threads());
  const NodeFigures node = fleet_.metrics().Read();
  const MetricsHistory::Latest& latest = history_.latest();
  for (v1::Kernel& kernel : fleet_.health().Describe()) {
    AddFigures(FindOrEmpty(node.slots, kernel.id()), FindOrEmpty(latest.slots, kernel.id()),
               kernel);
    *status.add_kernels() = std::move(kernel);
  }
  for (const auto& [name, figures] : node.kinds) {
    v1::Kind& kind = *status.add_kinds();
    kind.set_kind(name);
    AddFigures(figures, kind);
    kind.set_finished_per_second(FindOrEmpty(latest.finished_per_second, name));
  }
  for (v1::Node& other : fleet_.node().Describe()) *status.add_nodes() = std::move(other);
  return status;
}

void Observer::AddRoutes(HttpServer& http) {
  // Prometheus and a kubelet come with no credentials.
  const auto metrics = [this](const HttpRequest&) {
    return HttpResponse{.body = RenderMetrics(fleet_.metrics().Read()),
                        .content_type = kExpositionContentType};
  };
  const auto health = [](const HttpRequest&) { return HttpResponse{.body = "ok\n"}; };
  const auto readiness = [this](const HttpRequest& request) { return Readiness(request); };
  http.Show("/metrics", metrics, Access::kOpen);
  http.Show("/healthz", health, Access::kOpen);
  http.Show("/readyz", readiness, Access::kOpen);

  http.Route(
      "GET", "/v1/status", [this](const auto& asked, auto&) { return ShowStatus(asked); },
      Access::kClient);
  http.Route(
      "GET", "/v1/stalls", [this](const auto& asked, auto&) { return ShowStalls(asked); },
      Access::kRead);
  http.Route(
      "GET", "/v1/workers", [this](const auto& asked, auto&) { return ShowWorkers(asked); },
      Access::kRead);
  // Not public.
  http.Show(
      "/dashboard/history", [this](const auto& request) { return HistoryAfter(request); },
      Access::kRead);
}

HttpResponse Observer::Readiness(const HttpRequest& request) const {
  const Unreadiness why = fleet_.health().WhyNotReady();
  if (why.summary.empty()) return {.body = "ok\n"};
  // This route is open to all, and a kernel's last words can name files. libpq's name hosts and
  // roles, so they are left to the status.
  const auto caller = Admit(fleet_.secrets(), Access::kRead, request.credentials());
  const bool in_full = !fleet_.node().store_is_away() && caller.ok() && ScopeOf(*caller) == nullptr;
  return {.status = 503, .body = (in_full ? why.ToString() : why.summary) + "\n"};
}

// These two ignore a query that they do not know, since released clients may send one.
Task<HttpResponse> Observer::ShowStatus(const HttpRequest& request) {
  internal::AdminCall call = CallFor(request);
  call.mutable_status()->set_cluster(!QueryHas(request, "cluster=false"));
  const internal::AdminAnswer answer = co_await Answer(call);
  co_return JsonResponse(StatusAsJson(answer.status()));
}

Task<HttpResponse> Observer::ShowStalls(const HttpRequest& request) {
  internal::AdminCall call = CallFor(request);
  call.mutable_list_stalls()->set_cluster(QueryHas(request, "cluster=true"));
  const internal::AdminAnswer answer = co_await Answer(call);
  const v1::ListStallsResponse& list = answer.list_stalls();
  co_return ListResponse("stalls", EachAsJson(list.stalls(), StallAsJson), list.incomplete());
}

Task<HttpResponse> Observer::ShowWorkers(const HttpRequest& request) {
  internal::AdminCall call = CallFor(request);
  call.mutable_list_workers();
  const internal::AdminAnswer answer = co_await Answer(call);
  const v1::ListWorkersResponse& list = answer.list_workers();
  co_return ListResponse("workers", EachAsJson(list.workers(), WorkerAsJson), list.incomplete());
}

// The query is the time of the last sample that the page has. Times are in monotonic milliseconds.
HttpResponse Observer::HistoryAfter(const HttpRequest& request) const {
  int64_t after_ms = 0;
  if (!absl::SimpleAtoi(request.query, &after_ms)) return HttpError(400, "the query is no time");
  std::vector<JsonObject> samples;
  for (const MetricsHistory::Sample& sample : history_.samples()) {
    // They count everybody's jobs.
    if (ScopeOf(request.caller) != nullptr || sample.time_ns / 1'000'000 <= after_ms) continue;
    samples.emplace_back()
        .Signed("time", sample.time_ns / 1'000'000)
        .Numbers("lag", sample.lag_seconds)
        .Numbers("utilization", sample.utilization)
        .Integer("pool_busy", sample.pool_busy_threads)
        .Integer("pool_queued", sample.pool_queued_tasks)
        .Number("submitted", sample.submitted)
        .Number("succeeded", sample.succeeded)
        .Number("failed", sample.failed)
        .Integer("deaths", sample.deaths);
  }
  return JsonResponse(JsonObject().Objects("samples", samples));
}

}  // namespace gyre
