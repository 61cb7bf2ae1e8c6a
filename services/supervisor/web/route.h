// What the JSON routes that ask the kernels have in common. Used on the router's loop.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "services/http/message.h"
#include "services/json/flow_json.h"
#include "services/protocol/limits.h"
#include "services/security/access.h"
#include "services/supervisor/web/awaited_request.h"

namespace gyre::web {

// What a route is given.
struct Call {
  Router& router;
  OutputBudget& budget;
  const Limits& limits;
  const HttpRequest& http;
  EventStream& events;
  // The query's. A known parameter that was not given reads as empty.
  Parameters parameters;
};

using Responding = Task<absl::StatusOr<HttpResponse>>;

struct Route {
  const char* method;
  const char* path;
  std::vector<std::string> parameters;
  Responding (*answer)(Call&);
  Access access = Access::kUnscoped;
};

std::vector<Route> JobRoutes();
std::vector<Route> SearchRoutes();
std::vector<Route> ActorRoutes();
std::vector<Route> WorkflowRoutes();
std::vector<Route> FlowRoutes();
std::vector<Route> ScheduleRoutes();
std::vector<Route> AccessRoutes();

// Says which part of the request is at fault.
absl::Status In(const char* part, const absl::Status& fault);
// A parameter that is `true` or `false`. It is false if it is not given.
absl::StatusOr<bool> FlagIn(Call& call, const char* parameter);
// A parameter that is a whole number, from `least` to `most`. It is `unless_given` if absent.
absl::StatusOr<uint64_t> NumberIn(Call& call, const char* parameter, uint64_t unless_given,
                                  uint64_t least = 0, uint64_t most = UINT64_MAX);
// How much of each payload, result or state to show.
inline absl::StatusOr<uint64_t> MaxBytesIn(Call& call) {
  return NumberIn(call, "max_bytes", kAllBytes);
}

// The request's last reply. `large` is as for an AwaitedRequest.
Task<SharedAnswer> Ask(const Call& call, absl::StatusOr<internal::Request> request,
                       bool large = true);

HttpResponse WithWarnings(JsonObject json,
                          const google::protobuf::RepeatedPtrField<std::string>& warnings);

// Clients that get the same reply in the same form share the body.
HttpResponse SharedResponse(const Call& call, const SharedReply& reply, std::string_view form,
                            absl::FunctionRef<JsonObject()> json);

// An empty `next` makes it the last page.
template <typename Items, typename Writer>
JsonObject Page(const char* name, const Items& items, Writer write, const std::string& next) {
  JsonObject page;
  page.Objects(name, EachAsJson(items, write));
  if (!next.empty()) page.Text("next_page_token", next);
  return page;
}

}  // namespace gyre::web
