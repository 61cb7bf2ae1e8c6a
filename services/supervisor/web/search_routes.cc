// Lists of jobs, errors and actors, changes to all the jobs that a filter matches, and purges.

#include <string>
#include <utility>
#include <vector>

#include "services/json/access_json.h"
#include "services/json/filter_fields.h"
#include "services/json/job_fields.h"
#include "services/json/job_json.h"
#include "services/protocol/search_requests.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

constexpr uint32_t kMaxLimit = 1000;

// Reads a query's parameters into a request, and keeps the first fault.
class QueryReader {
 public:
  explicit QueryReader(Call& call) : call_(call) {}

  // A list takes an empty value for none, as a form sends it. A change must not be widened by one.
  void ReadFilter(v1::JobFilter& filter, bool allow_empty = true) {
    for (const FilterField& field : FilterFields()) {
      const auto given = call_.parameters.find(field.parameter);
      if (given == call_.parameters.end() || (allow_empty && given->second.empty())) continue;
      Note(field.parameter, given->second.empty() ? absl::InvalidArgumentError("it is empty")
                                                  : field.set(given->second, filter));
    }
  }

  bool Flag(const char* name) {
    const absl::StatusOr<bool> flag = FlagIn(call_, name);
    status_.Update(flag.status());
    return flag.value_or(false);
  }

  uint32_t Limit() {
    const absl::StatusOr<uint64_t> limit = NumberIn(call_, "limit", 0, 1, kMaxLimit);
    status_.Update(limit.status());
    return limit.value_or(0);
  }

  void ReadTime(const char* name, google::protobuf::Timestamp& field) {
    const absl::StatusOr<absl::Time> time = ParseTime(call_.parameters[name]);
    Note(name, time.status());
    if (time.ok()) SetTime(field, Micros(*time - absl::UnixEpoch()));
  }

  // Gives the request its page token, and checks it.
  template <typename Request>
  absl::StatusOr<internal::Request> Finish(Request& request) {
    if (!status_.ok()) return status_;
    request.set_page_token(call_.parameters["page_token"]);
    return SearchOf(request);
  }

 private:
  void Note(const char* name, const absl::Status& fault) {
    if (!fault.ok()) status_.Update(In(name, fault));
  }

  Call& call_;
  absl::Status status_;
};

Responding ListJobs(Call& call) {
  QueryReader query(call);
  v1::FindJobsRequest request;
  query.ReadFilter(*request.mutable_filter());
  request.set_newest(query.Flag("newest"));
  request.set_allow_partial(query.Flag("partial"));
  request.set_page_size(query.Limit());
  Task<SharedAnswer> list = Ask(call, query.Finish(request));
  const SharedAnswer reply = co_await std::move(list);
  if (!reply.ok()) co_return reply.status();
  const v1::FindJobsResponse& found = (*reply)->get().jobs();
  JsonObject page = Page("jobs", found.jobs(), JobAsJson, found.next_page_token());
  if (const auto& lacking = found.lacking_partitions(); !lacking.empty()) {
    page.Numbers("lacking_partitions", std::vector<double>(lacking.begin(), lacking.end()));
  }
  co_return JsonResponse(page);
}

Responding ListErrors(Call& call) {
  QueryReader query(call);
  v1::CountErrorsRequest request;
  query.ReadFilter(*request.mutable_filter());
  Task<SharedAnswer> count = Ask(call, query.Finish(request));
  const SharedAnswer reply = co_await std::move(count);
  if (!reply.ok()) co_return reply.status();
  const v1::CountErrorsResponse& page = (*reply)->get().errors();
  co_return JsonResponse(Page("errors", page.errors(), ErrorCountAsJson, page.next_page_token()));
}

Responding ListActors(Call& call) {
  QueryReader query(call);
  v1::FindActorsRequest request;
  request.set_kind(call.parameters["kind"]);
  request.set_prefix(call.parameters["prefix"]);
  request.set_page_size(query.Limit());
  Task<SharedAnswer> list = Ask(call, query.Finish(request));
  const SharedAnswer reply = co_await std::move(list);
  if (!reply.ok()) co_return reply.status();
  const v1::FindActorsResponse& page = (*reply)->get().actors();
  co_return JsonResponse(Page("actors", page.actors(), ActorSummaryAsJson, page.next_page_token()));
}

Responding ChangeInBulk(Call& call, v1::JobAction action) {
  QueryReader query(call);
  v1::ChangeJobsRequest change;
  query.ReadFilter(*change.mutable_filter(), /*allow_empty=*/false);
  change.set_action(query.Flag("force") ? v1::JOB_ACTION_FORCE_CANCEL : action);
  change.set_dry_run(query.Flag("dry_run"));
  if (call.parameters.contains("as_of")) query.ReadTime("as_of", *change.mutable_as_of());
  const bool paged = query.Flag("paged");
  absl::StatusOr<internal::Request> request = query.Finish(change);
  if (!request.ok()) co_return request.status();
  uint64_t count = 0;
  uint64_t refused = 0;
  while (true) {
    Task<SharedAnswer> next = Ask(call, request);
    const SharedAnswer reply = co_await std::move(next);
    if (!reply.ok()) co_return reply.status();
    const v1::ChangeJobsResponse& page = (*reply)->get().changed();
    count += page.jobs_size();
    refused += page.refusals_size();
    request->mutable_change_jobs()->set_page_token(page.next_page_token());
    if (!paged && !page.next_page_token().empty()) continue;
    JsonObject json;
    json.Integer("count", count).Text("as_of", FormatTime(page.as_of()));
    if (refused > 0) json.Integer("refused", refused);
    if (!page.next_page_token().empty()) json.Text("next_page_token", page.next_page_token());
    co_return JsonResponse(json);
  }
}

Responding CancelInBulk(Call& call) { return ChangeInBulk(call, v1::JOB_ACTION_CANCEL); }
Responding RetryInBulk(Call& call) { return ChangeInBulk(call, v1::JOB_ACTION_RETRY); }

Responding Purge(Call& call) {
  QueryReader query(call);
  v1::PurgeRequest purge;
  purge.set_kind(call.parameters["kind"]);
  purge.set_key(call.parameters["key"]);
  purge.set_group(call.parameters["group"]);
  absl::StatusOr<internal::Request> request = query.Finish(purge);
  v1::PurgeResponse total;
  do {
    const SharedAnswer reply = co_await Ask(call, request);
    if (!reply.ok()) co_return reply.status();
    const v1::PurgeResponse& page = (*reply)->get().purged();
    total.set_jobs(total.jobs() + page.jobs());
    total.set_actors(total.actors() + page.actors());
    request->mutable_purge()->set_page_token(page.next_page_token());
  } while (!request->purge().page_token().empty());
  co_return JsonResponse(PurgedAsJson(total));
}

std::vector<std::string> FilterAnd(const std::vector<std::string>& others) {
  std::vector<std::string> all;
  for (const FilterField& field : FilterFields()) all.emplace_back(field.parameter);
  all.insert(all.end(), others.begin(), others.end());
  all.emplace_back("page_token");
  return all;
}

}  // namespace

std::vector<Route> SearchRoutes() {
  return {
      {"GET", "/v1/jobs", FilterAnd({"newest", "limit", "partial"}), ListJobs, Access::kRead},
      {"GET", "/v1/errors", FilterAnd({}), ListErrors, Access::kRead},
      {"GET", "/v1/actors", {"kind", "prefix", "limit", "page_token"}, ListActors, Access::kRead},
      {"POST", "/v1/bulk/cancel", FilterAnd({"dry_run", "as_of", "paged", "force"}), CancelInBulk,
       Access::kManage},
      {"POST", "/v1/bulk/retry", FilterAnd({"dry_run", "as_of", "paged"}), RetryInBulk,
       Access::kManage},
      {"POST", "/v1/purge", {"kind", "key", "group"}, Purge, Access::kManage},
  };
}

}  // namespace gyre::web
