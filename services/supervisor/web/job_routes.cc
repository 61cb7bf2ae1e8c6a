// Submitting a job, and reading, cancelling or retrying one by its id.

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/combinators.h"
#include "services/common/duration.h"
#include "services/json/job_json.h"
#include "services/json/job_line.h"
#include "services/protocol/requests.h"
#include "services/supervisor/web/idempotency_header.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

constexpr absl::Duration kMaxWait = absl::Hours(1);

// A request whose one field, which `set` sets, is the job's id. WaitFor checks that id.
absl::StatusOr<internal::Request> About(const std::string& id,
                                        void (internal::Request::*set)(uint64_t)) {
  absl::StatusOr<internal::Request> request = WaitFor(id);
  if (request.ok()) ((*request).*set)(request->wait());
  return request;
}

absl::StatusOr<absl::Duration> WaitIn(Call& call) {
  if (!call.parameters.contains("wait")) return absl::ZeroDuration();
  absl::StatusOr<absl::Duration> wait = ParseDuration(call.parameters["wait"]);
  if (!wait.ok()) return In("wait", wait.status());
  if (*wait > kMaxWait) return absl::InvalidArgumentError("wait: the longest is 1h");
  return wait;
}

Responding SubmitJob(Call& call) {
  const absl::StatusOr<absl::Duration> wait = WaitIn(call);
  if (!wait.ok()) co_return wait.status();
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  if (const absl::Status parsed = ParseJobLine(call.http.body, job); !parsed.ok()) {
    co_return In("the body", parsed);
  }
  const absl::Status keyed = ApplyIdempotencyHeader(call.http.idempotency_keys, job);
  if (!keyed.ok()) co_return In("Idempotency-Key", keyed);
  if (const absl::Status checked = CheckJob(job, call.limits); !checked.ok()) {
    co_return HttpError(413, std::string(checked.message()));
  }
  const absl::Status within = Confine(ScopeOf(call.http.caller), job);
  if (!within.ok()) co_return within;
  request.mutable_submit()->set_wait(*wait > absl::ZeroDuration());

  AwaitedRequest awaited(call.router, call.budget, call.http.caller, std::move(request));
  SharedAnswer shown = co_await awaited.Next();
  if (!shown.ok()) co_return shown.status();
  const std::string id = (*shown)->get().report().job().id();
  const bool duplicate = (*shown)->get().report().duplicate();
  if ((*shown)->get().more()) {
    // From here on the client must learn the id, whatever else goes wrong.
    SharedAnswer latest = co_await WithTimeout(*wait, awaited.Next());
    if (absl::IsDeadlineExceeded(latest.status())) {
      Task<SharedAnswer> get = Ask(call, About(id, &internal::Request::set_get));
      latest = co_await WithTimeout(absl::Seconds(1), std::move(get));
    }
    if (latest.ok()) shown = std::move(latest);
  }
  const v1::Report& report = (*shown)->get().report();
  HttpResponse response = SharedResponse(call, **shown, duplicate ? "duplicate" : "new", [&] {
    v1::Report copy = report;
    copy.set_duplicate(duplicate);
    return ReportAsJson(copy);
  });
  response.status = report.job().has_finished() ? 200 : 202;
  response.headers = {{"Location", "/v1/jobs/" + id}};
  co_return response;
}

Responding GetJob(Call& call) {
  const absl::StatusOr<absl::Duration> wait = WaitIn(call);
  if (!wait.ok()) co_return wait.status();
  const absl::StatusOr<uint64_t> max_bytes = MaxBytesIn(call);
  if (!max_bytes.ok()) co_return max_bytes.status();
  const std::string& id = call.http.arguments[0];
  if (*wait > absl::ZeroDuration()) {
    Task<SharedAnswer> finished = Ask(call, WaitFor(id), /*large=*/false);
    (co_await WithTimeout(*wait, std::move(finished))).IgnoreError();
  }
  Task<SharedAnswer> get = Ask(call, About(id, &internal::Request::set_get));
  const SharedAnswer reply = co_await std::move(get);
  if (!reply.ok()) co_return reply.status();
  const auto json = [&] { return WholeJobAsJson((*reply)->get().report().job(), *max_bytes); };
  co_return SharedResponse(call, **reply, absl::StrCat("job/", *max_bytes), json);
}

Responding GetLog(Call& call) {
  const absl::StatusOr<uint64_t> first = NumberIn(call, "first", 0);
  if (!first.ok()) co_return first.status();
  Task<SharedAnswer> read = Ask(call, LogOf(call.http.arguments[0], *first));
  const SharedAnswer reply = co_await std::move(read);
  if (!reply.ok()) co_return reply.status();
  const auto json = [&log = (*reply)->get().log()] {
    JsonObject page = Page("lines", log.lines(), LogLineAsJson, "");
    page.Integer("next", log.next()).Object("job", BriefJobAsJson(log.job()));
    return page;
  };
  co_return SharedResponse(call, **reply, "log", json);
}

Responding ChangeJob(Call& call, absl::StatusOr<internal::Request> request) {
  Task<SharedAnswer> change = Ask(call, std::move(request));
  const SharedAnswer reply = co_await std::move(change);
  if (!reply.ok()) co_return reply.status();
  co_return JsonResponse(JobAsJson((*reply)->get().report().job()));
}

Responding CancelJob(Call& call) {
  const absl::StatusOr<bool> force = FlagIn(call, "force");
  if (!force.ok()) return ChangeJob(call, force.status());
  auto request = About(call.http.arguments[0], &internal::Request::set_cancel);
  if (request.ok()) request->set_force(*force);
  return ChangeJob(call, std::move(request));
}

Responding RetryJob(Call& call) {
  return ChangeJob(call, About(call.http.arguments[0], &internal::Request::set_retry));
}

}  // namespace

std::vector<Route> JobRoutes() {
  return {
      {"POST", "/v1/jobs", {"wait"}, SubmitJob, Access::kSubmit},
      {"GET", "/v1/jobs/{id}", {"wait", "max_bytes"}, GetJob, Access::kRead},
      {"GET", "/v1/jobs/{id}/log", {"first"}, GetLog, Access::kRead},
      {"POST", "/v1/jobs/{id}/cancel", {"force"}, CancelJob, Access::kManage},
      {"POST", "/v1/jobs/{id}/retry", {}, RetryJob, Access::kManage},
  };
}

}  // namespace gyre::web
