// Schedules, and the times at which a cron expression is due.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "services/json/flow_json.h"
#include "services/json/job_fields.h"
#include "services/json/job_json.h"
#include "services/json/job_line.h"
#include "services/schedules/cron.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

constexpr uint64_t kDefaultTimes = 5;
constexpr uint64_t kMaxTimes = 100;

Responding ListSchedules(Call& call) {
  const absl::StatusOr<uint64_t> max_bytes = MaxBytesIn(call);
  if (!max_bytes.ok()) co_return max_bytes.status();
  internal::Request request;
  request.mutable_list_schedules()->set_page_token(call.parameters["page_token"]);
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  const v1::ListSchedulesResponse& page = (*reply)->get().schedules();
  const auto write = [&](const v1::Schedule& each) { return ScheduleAsJson(each, *max_bytes); };
  co_return JsonResponse(Page("schedules", page.schedules(), write, page.next_page_token()));
}

Responding PutSchedule(Call& call) {
  const std::string& name = call.http.arguments[0];
  if (absl::Status named = CheckName("schedule's name", name); !named.ok()) co_return named;
  internal::Request request;
  request.mutable_put_schedule()->set_name(name);
  const absl::Status parsed = ParseSchedule(call.http.body, *request.mutable_put_schedule());
  if (!parsed.ok()) co_return In("the body", parsed);
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  co_return JsonResponse(ScheduleAsJson((*reply)->get().schedule()));
}

Responding RemoveSchedule(Call& call) {
  const std::string& name = call.http.arguments[0];
  if (absl::Status named = CheckName("schedule's name", name); !named.ok()) co_return named;
  internal::Request request;
  request.set_delete_schedule(name);
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  co_return JsonResponse(RemovedAsJson(name));
}

Responding NextTimes(Call& call) {
  const absl::StatusOr<Cron> cron = Cron::Parse(call.parameters["cron"], call.parameters["zone"]);
  if (!cron.ok()) co_return cron.status();
  const absl::StatusOr<uint64_t> count = NumberIn(call, "count", kDefaultTimes, 1, kMaxTimes);
  if (!count.ok()) co_return count.status();
  const std::string& text = call.parameters["from"];
  const absl::StatusOr<absl::Time> from = text.empty() ? absl::Now() : ParseTime(text);
  if (!from.ok()) co_return In("from", from.status());
  std::vector<std::string> times;
  for (std::optional<absl::Time> due = *from; times.size() < *count && (due = cron->Next(*due));) {
    times.push_back(FormatDueTime(*due));
  }
  co_return JsonResponse(JsonObject().Texts("times", times));
}

}  // namespace

std::vector<Route> ScheduleRoutes() {
  return {
      {"GET", "/v1/schedules", {"page_token", "max_bytes"}, ListSchedules, Access::kRead},
      {"PUT", "/v1/schedules/{name}", {}, PutSchedule, Access::kManage},
      {"DELETE", "/v1/schedules/{name}", {}, RemoveSchedule, Access::kManage},
      {"GET", "/v1/cron", {"cron", "zone", "count", "from"}, NextTimes, Access::kClient},
  };
}

}  // namespace gyre::web
