// Limits, weights, kinds' settings and pauses, and why a job waits.

#include <string>
#include <utility>

#include "services/json/flow_bodies.h"
#include "services/json/flow_json.h"
#include "services/protocol/flow_requests.h"
#include "services/protocol/requests.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

using internal::FlowChange;

JsonObject ChangeAsJson(const FlowChange& change, const internal::FlowChanged& changed) {
  switch (change.change_case()) {
    case FlowChange::kSetLimit:
      return LimitAsJson(changed.limit());
    case FlowChange::kRemoveLimit:
      return RemovedAsJson(change.remove_limit());
    case FlowChange::kSetGroup:
      return GroupAsJson(change.set_group());
    case FlowChange::kSetKind:
      return KindSettingsAsJson(changed.kind());
    case FlowChange::kPause:
      return SelectionAsJson(change.pause()).Bool("paused", true);
    case FlowChange::kResume:
      return SelectionAsJson(change.resume()).Bool("paused", false);
    case FlowChange::CHANGE_NOT_SET:
      break;
  }
  return {};
}

// `parsed` is what came of reading the body into `change`.
Responding ChangeFlow(Call& call, FlowChange change, absl::Status parsed) {
  if (!parsed.ok()) co_return In("the body", parsed);
  Task<SharedAnswer> apply = Ask(call, RequestFor(change));
  const SharedAnswer reply = co_await std::move(apply);
  if (!reply.ok()) co_return reply.status();
  const internal::FlowChanged& changed = (*reply)->get().flow_changed();
  co_return WithWarnings(ChangeAsJson(change, changed), changed.warnings());
}

Responding SetLimit(Call& call) {
  FlowChange change;
  change.mutable_set_limit()->set_name(call.http.arguments[0]);
  const absl::Status parsed = ParseLimit(call.http.body, *change.mutable_set_limit());
  return ChangeFlow(call, std::move(change), parsed);
}

Responding RemoveLimit(Call& call) {
  FlowChange change;
  change.set_remove_limit(call.http.arguments[0]);
  return ChangeFlow(call, std::move(change), absl::OkStatus());
}

Responding SetGroup(Call& call) {
  FlowChange change;
  change.mutable_set_group()->set_group(call.http.arguments[0]);
  const absl::Status parsed = ParseGroupSettings(call.http.body, *change.mutable_set_group());
  return ChangeFlow(call, std::move(change), parsed);
}

Responding SetKind(Call& call) {
  FlowChange change;
  change.mutable_set_kind()->set_clear(call.http.method == "PUT");
  v1::KindSettings& settings = *change.mutable_set_kind()->mutable_settings();
  settings.set_kind(call.http.arguments[0]);
  const absl::Status parsed = ParseKindSettings(call.http.body, settings);
  return ChangeFlow(call, std::move(change), parsed);
}

// A request whose body was forgotten must not pause everything.
absl::Status ReadSelection(const Call& call, v1::Selection& selection) {
  if (!call.http.body.empty()) return ParseSelection(call.http.body, selection);
  return absl::InvalidArgumentError(R"(is empty; send {"kind":K,"group":G}, or {} for all jobs)");
}

Responding Pause(Call& call) {
  FlowChange change;
  const absl::Status parsed = ReadSelection(call, *change.mutable_pause());
  return ChangeFlow(call, std::move(change), parsed);
}

Responding Resume(Call& call) {
  FlowChange change;
  const absl::Status parsed = ReadSelection(call, *change.mutable_resume());
  return ChangeFlow(call, std::move(change), parsed);
}

Responding ListFlow(Call& call) {
  internal::Request request;
  request.mutable_list_flow()->set_page_token(call.parameters["page_token"]);
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  const auto json = [&reply] { return FlowPageAsJson((*reply)->get().flow()); };
  co_return SharedResponse(call, **reply, "flow", json);
}

Responding Why(Call& call) {
  Task<SharedAnswer> why = Ask(call, WhyOf(call.http.arguments[0]));
  const SharedAnswer reply = co_await std::move(why);
  if (!reply.ok()) co_return reply.status();
  co_return JsonResponse(WhyAsJson((*reply)->get().why()));
}

}  // namespace

std::vector<Route> FlowRoutes() {
  return {
      {"GET", "/v1/jobs/{id}/why", {}, Why, Access::kRead},
      {"GET", "/v1/flow", {"page_token"}, ListFlow, Access::kRead},
      {"PUT", "/v1/limits/{name}", {}, SetLimit, Access::kAdmin},
      {"DELETE", "/v1/limits/{name}", {}, RemoveLimit, Access::kAdmin},
      {"PUT", "/v1/groups/{group}", {}, SetGroup, Access::kAdmin},
      {"PUT", "/v1/kinds/{kind}", {}, SetKind, Access::kAdmin},
      {"PATCH", "/v1/kinds/{kind}", {}, SetKind, Access::kAdmin},
      {"POST", "/v1/pause", {}, Pause, Access::kAdmin},
      {"POST", "/v1/resume", {}, Resume, Access::kAdmin},
  };
}

}  // namespace gyre::web
