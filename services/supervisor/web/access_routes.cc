// Stored tokens, and the audit log.

#include <string>
#include <vector>

#include "services/json/access_json.h"
#include "services/json/filter_fields.h"
#include "services/json/flow_json.h"
#include "services/json/token_fields.h"
#include "services/protocol/access_requests.h"
#include "services/security/tokens.h"
#include "services/supervisor/web/route.h"

namespace gyre::web {
namespace {

Responding CreateToken(Call& call) {
  v1::CreateTokenRequest wanted;
  const absl::Status parsed = ParseNewToken(call.http.body, wanted);
  if (!parsed.ok()) co_return In("the body", parsed);
  const std::string secret = NewStoredToken();
  const absl::StatusOr<internal::Request> request = CreationOf(wanted, DigestOfStoredToken(secret));
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  co_return WithWarnings(NewTokenAsJson(request->create_token().token(), secret),
                         (*reply)->get().warnings());
}

Responding ListTokens(Call& call) {
  internal::Request request;
  request.mutable_list_tokens();
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  co_return JsonResponse(Page("tokens", (*reply)->get().token_list().tokens(), TokenAsJson, ""));
}

Responding RevokeToken(Call& call) {
  const std::string& name = call.http.arguments[0];
  Task<SharedAnswer> revoke = Ask(call, RevocationOf(name));
  const SharedAnswer reply = co_await std::move(revoke);
  if (!reply.ok()) co_return reply.status();
  co_return WithWarnings(RemovedAsJson(name), (*reply)->get().warnings());
}

Responding ListAudit(Call& call) {
  internal::Request request;
  v1::ListAuditRequest& list = *request.mutable_list_audit();
  list.set_page_token(call.parameters["page_token"]);
  if (const std::string& since = call.parameters["since"]; !since.empty()) {
    const absl::Status read = ReadMoment(since, *list.mutable_since());
    if (!read.ok()) co_return In("since", read);
  }
  const SharedAnswer reply = co_await Ask(call, request);
  if (!reply.ok()) co_return reply.status();
  const v1::ListAuditResponse& page = (*reply)->get().audit_log();
  co_return JsonResponse(Page("entries", page.entries(), AuditEntryAsJson, page.next_page_token()));
}

}  // namespace

std::vector<Route> AccessRoutes() {
  return {
      {"POST", "/v1/tokens", {}, CreateToken, Access::kMakeToken},
      {"GET", "/v1/tokens", {}, ListTokens, Access::kAdmin},
      {"DELETE", "/v1/tokens/{name}", {}, RevokeToken, Access::kAdmin},
      {"GET", "/v1/audit", {"since", "page_token"}, ListAudit, Access::kAdmin},
  };
}

}  // namespace gyre::web
