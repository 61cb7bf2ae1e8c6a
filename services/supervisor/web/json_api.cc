#include "services/supervisor/web/json_api.h"

#include <string>
#include <utility>

#include "services/supervisor/web/route.h"

namespace gyre {
namespace web {
namespace {

Task<HttpResponse> Serve(const Route& route, Call call) {
  absl::StatusOr<Parameters> parameters = ParseQuery(call.http.query, route.parameters);
  if (!parameters.ok()) co_return HttpError(parameters.status());
  call.parameters = *std::move(parameters);
  absl::StatusOr<HttpResponse> response = co_await route.answer(call);
  if (!response.ok()) co_return HttpError(response.status());
  co_return *std::move(response);
}

Task<HttpResponse> Refuse(std::string cause) { co_return HttpError(absl::UnavailableError(cause)); }

}  // namespace
}  // namespace web

void AddJsonApi(HttpServer& http, Router& router, const Limits& limits, const std::string& outage) {
  http.budget().AllowFor(limits.max_payload_bytes);
  for (const auto& routes :
       {web::JobRoutes(), web::SearchRoutes(), web::ActorRoutes(), web::WorkflowRoutes(),
        web::FlowRoutes(), web::ScheduleRoutes(), web::AccessRoutes()}) {
    for (const web::Route& route : routes) {
      http.Route(
          route.method, route.path,
          [route, &router, &outage, &budget = http.budget(), limits](const HttpRequest& request,
                                                                     EventStream& events) {
            if (!outage.empty()) return web::Refuse(outage);
            return web::Serve(route, {router, budget, limits, request, events});
          },
          route.access);
    }
  }
}

}  // namespace gyre
