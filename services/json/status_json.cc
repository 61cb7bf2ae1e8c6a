#include "services/json/status_json.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "services/json/job_json.h"

namespace gyre {

double Seconds(const google::protobuf::Duration& duration) {
  return (static_cast<double>(duration.seconds()) * 1e9 + duration.nanos()) / 1e9;
}

const char* StatusName(v1::KernelStatus status) {
  switch (status) {
    case v1::KERNEL_STATUS_STARTING:
      return "starting";
    case v1::KERNEL_STATUS_SERVING:
      return "serving";
    case v1::KERNEL_STATUS_BLOCKED:
      return "blocked";
    case v1::KERNEL_STATUS_DOWN:
      return "down";
    default:  // A newer server's.
      return "unknown";
  }
}

namespace {

JsonObject KernelAsJson(const v1::Kernel& kernel) {
  JsonObject phases;
  for (const v1::PhaseTime& time : kernel.phases()) phases.Number(time.phase(), time.share());
  return JsonObject()
      .Integer("id", kernel.id())
      .Integer("pid", kernel.pid())
      .Integer("partitions", kernel.partitions())
      .Text("status", StatusName(kernel.status()))
      .Integer("restarts", kernel.restarts())
      .Number("utilization", kernel.utilization())
      .Number("blocked_seconds", Seconds(kernel.blocked()))
      .Number("lag_seconds", Seconds(kernel.lag()))
      .Object("phases", phases)
      .Integer("pool_busy_threads", kernel.pool_busy_threads())
      .Integer("pool_queued_tasks", kernel.pool_queued_tasks())
      .Text("last_failure", kernel.last_failure());
}

// A figure that is not known is null.
std::vector<JsonObject> KindsAsJson(const google::protobuf::RepeatedPtrField<v1::Kind>& kinds,
                                    bool known) {
  std::vector<JsonObject> all;
  for (const v1::Kind& kind : kinds) {
    JsonObject& json = all.emplace_back().Text("kind", kind.kind());
    known || kind.served() ? json.Bool("served", kind.served()) : json.Null("served");
    const auto count = [&](const char* name, uint64_t value) {
      known ? json.Integer(name, value) : json.Null(name);
    };
    const auto number = [&](const char* name, double value) {
      known ? json.Number(name, value) : json.Null(name);
    };
    count("worker_slots", kind.worker_slots());
    count("scheduled", kind.scheduled());
    count("blocked", kind.blocked());
    count("queued", kind.queued());
    count("running", kind.running());
    count("waiting", kind.waiting());
    count("retrying", kind.retrying());
    count("mismatched", kind.mismatched());
    count("failed", kind.failed());
    number("oldest_queued_seconds", Seconds(kind.oldest_queued()));
    number("finished_per_second", kind.finished_per_second());
    number("paused_seconds", Seconds(kind.paused_for()));
  }
  return all;
}

JsonObject OwnStatusAsJson(const v1::StatusResponse& node) {
  return JsonObject()
      .Text("version", node.version())
      .Integer("pid", node.pid())
      .Bool("ready", node.ready())
      .Text("cause", node.cause())
      .Integer("max_payload_bytes", node.max_payload_bytes())
      .Integer("pool_threads", node.pool_threads())
      .Objects("kernels", EachAsJson(node.kernels(), KernelAsJson))
      .Objects("kinds", KindsAsJson(node.kinds(), /*known=*/true));
}

}  // namespace

JsonObject StatusAsJson(const v1::StatusResponse& node) {
  std::vector<JsonObject> nodes;
  for (const v1::Node& member : node.nodes()) {
    JsonObject& json = nodes.emplace_back()
                           .Text("address", member.address())
                           .Text("version", member.version())
                           .Integer("kernels", member.kernels())
                           .Integer("partitions", member.partitions())
                           .Bool("self", member.self())
                           .Bool("stopping", member.stopping());
    member.has_status() ? json.Object("status", OwnStatusAsJson(member.status()))
                        : json.Null("status");
  }
  JsonObject json = OwnStatusAsJson(node);
  json.Objects("nodes", nodes);
  if (node.narrowed()) json.Bool("narrowed", true);
  if (!node.has_cluster()) return json;
  const bool incomplete = node.cluster().incomplete();
  return json.Object("cluster",
                     JsonObject()
                         .Bool("incomplete", incomplete)
                         .Objects("kinds", KindsAsJson(node.cluster().kinds(), !incomplete)));
}

JsonObject WorkerAsJson(const v1::WorkerStatus& worker) {
  JsonObject json;
  json.Text("name", worker.name()).Text("host", worker.host());
  json.Texts("kinds", {worker.kinds().begin(), worker.kinds().end()});
  json.Integer("slots", worker.slots()).Integer("running", worker.running());
  worker.has_lag() ? json.Number("lag_seconds", Seconds(worker.lag())) : json.Null("lag_seconds");
  json.Text("version", worker.version()).Text("connected", FormatTime(worker.connected()));
  if (!worker.group().empty()) json.Text("group", worker.group());
  return json.Text("node", worker.node());
}

std::string GuiltyFrame(const v1::Stall& stall) {
  // A frame in C or assembly is nearly always the C library's.
  constexpr std::array kOfKernel = {
      " at kernel/", " at tools/allocator/", " at /usr/", ".c:", ".S:", "/sysdeps/"};
  constexpr std::array kOfWorker = {" at node:",       "/node_modules/", "/site-packages/",
                                    "/dist-packages/", "/lib/python3",   " at <frozen "};
  const auto is_users = [&](const std::string& frame) {
    const auto has = [&frame](const char* mark) { return absl::StrContains(frame, mark); };
    return has(" at ") && std::ranges::none_of(stall.worker().empty() ? kOfKernel : kOfWorker, has);
  };
  const auto found = std::ranges::find_if(stall.stack(), is_users);
  if (found != stall.stack().end()) return *found;
  return stall.stack().empty() ? "" : stall.stack(0);
}

JsonObject StallAsJson(const v1::Stall& stall) {
  JsonObject json;
  if (!stall.node().empty()) json.Text("node", stall.node());
  return json.Integer("kernel", stall.kernel())
      .Text("worker", stall.worker())
      .Text("kind", stall.kind())
      .Text("key", stall.key())
      .Text("job", stall.job())
      .Number("seconds", Seconds(stall.duration()))
      .Bool("ongoing", stall.ongoing())
      .Text("started", FormatTime(stall.started()))
      .Text("phase", stall.phase())
      .Text("service", stall.service())
      .Text("line", GuiltyFrame(stall))
      .Texts("stack", {stall.stack().begin(), stall.stack().end()});
}

}  // namespace gyre
