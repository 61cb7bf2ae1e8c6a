#include "services/json/flow_json.h"

#include "services/json/flow_fields.h"
#include "services/json/job_json.h"
#include "services/json/status_json.h"

namespace gyre {

JsonObject LimitAsJson(const v1::Limit& limit) {
  JsonObject json;
  json.Text("name", limit.name()).Texts("kinds", {limit.kinds().begin(), limit.kinds().end()});
  if (limit.has_group()) json.Text("group", limit.group());
  if (limit.each_group()) json.Bool("each_group", true);
  if (limit.has_concurrency()) json.Integer("concurrency", limit.concurrency());
  if (limit.has_rate()) json.Text("rate", RateText(limit.rate()));
  if (limit.has_burst()) json.Integer("burst", limit.burst());
  return json;
}

JsonObject LimitStatusAsJson(const v1::LimitStatus& status) {
  JsonObject json = LimitAsJson(status.limit());
  if (status.limit().has_concurrency()) json.Integer("in_use", status.in_use());
  if (status.has_holding_for()) json.Number("holding_seconds", Seconds(status.holding_for()));
  return json;
}

JsonObject RemovedAsJson(const std::string& name) {
  return JsonObject().Text("name", name).Bool("removed", true);
}

JsonObject GroupAsJson(const v1::GroupSettings& group) {
  return JsonObject().Text("group", group.group()).Integer("weight", group.weight());
}

JsonObject KindSettingsAsJson(const v1::KindSettings& kind) {
  JsonObject json;
  json.Text("kind", kind.kind());
  if (kind.max_attempts() == UINT32_MAX) {
    json.Text("max_attempts", "unlimited");
  } else if (kind.has_max_attempts()) {
    json.Integer("max_attempts", kind.max_attempts());
  }
  if (kind.has_backoff()) json.Text("backoff", DurationText(kind.backoff()));
  if (kind.has_max_backoff()) json.Text("max_backoff", DurationText(kind.max_backoff()));
  if (kind.has_timeout()) json.Text("timeout", DurationText(kind.timeout()));
  if (kind.has_max_crashes()) json.Integer("max_crashes", kind.max_crashes());
  return json;
}

JsonObject SelectionAsJson(const v1::Selection& selection) {
  JsonObject json;
  if (!selection.kind().empty()) json.Text("kind", selection.kind());
  if (selection.has_group()) json.Text("group", selection.group());
  return json;
}

JsonObject HoldAsJson(const v1::Hold& hold) {
  JsonObject json = SelectionAsJson(hold.selection());
  json.Text("since", FormatTime(hold.since()));
  if (hold.has_until()) json.Text("until", FormatTime(hold.until()));
  return json;
}

JsonObject FlowPageAsJson(const v1::ListFlowResponse& page) {
  JsonObject json;
  json.Objects("limits", EachAsJson(page.limits(), LimitStatusAsJson))
      .Objects("holds", EachAsJson(page.holds(), HoldAsJson))
      .Objects("kinds", EachAsJson(page.kinds(), KindSettingsAsJson))
      .Objects("groups", EachAsJson(page.groups(), GroupAsJson));
  if (!page.next_page_token().empty()) json.Text("next_page_token", page.next_page_token());
  return json;
}

const char* ReasonName(v1::Reason reason) {
  switch (reason) {
    case v1::REASON_FINISHED:
      return "finished";
    case v1::REASON_RUNNING:
      return "running";
    case v1::REASON_BLOCKED:
      return "blocked";
    case v1::REASON_NO_WORKER:
      return "no_worker";
    case v1::REASON_NO_SLOT:
      return "no_slot";
    case v1::REASON_PAUSED:
      return "paused";
    case v1::REASON_LIMITED:
      return "limited";
    case v1::REASON_SNOOZED:
      return "snoozed";
    case v1::REASON_SCHEDULED:
      return "scheduled";
    case v1::REASON_RETRYING:
      return "retrying";
    case v1::REASON_WAITING:
      return "waiting";
    default:  // A newer server's.
      return "unknown";
  }
}

JsonObject WhyAsJson(const v1::WhyResponse& why) {
  JsonObject json;
  json.Text("reason", ReasonName(why.reason())).Text("explanation", why.explanation());
  if (!why.jobs().empty()) json.Texts("jobs", {why.jobs().begin(), why.jobs().end()});
  if (!why.signals().empty()) json.Texts("signals", {why.signals().begin(), why.signals().end()});
  if (why.has_until()) json.Text("until", FormatTime(why.until()));
  if (!why.limit().empty()) json.Text("limit", why.limit());
  if (!why.kind().empty()) json.Text("kind", why.kind());
  if (why.has_group()) json.Text("group", why.group());
  return json.Object("job", BriefJobAsJson(why.job()));
}

}  // namespace gyre
