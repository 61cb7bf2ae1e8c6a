#include "tools/gyre/commands/access_commands.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "services/common/text.h"
#include "services/json/access_json.h"
#include "services/json/filter_fields.h"
#include "services/json/flow_json.h"
#include "services/json/token_fields.h"
#include "services/protocol/access_requests.h"
#include "services/protocol/search_requests.h"
#include "services/protocol/times.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/commands/flag_reader.h"
#include "tools/gyre/commands/job_output.h"
#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

absl::StatusOr<v1::CreateTokenRequest> ReadToken(const TokenFlags& flags) {
  v1::CreateTokenRequest token;
  token.set_name(flags.name);
  FlagReader reader(token);
  for (const std::string& kind : AtCommas(flags.kinds)) reader.Read("--kind", kind, AddTokenKind);
  for (const std::string& verb : AtCommas(flags.verbs)) reader.Read("--allow", verb, AddVerb);
  reader.Read("--group", flags.group, SetTokenGroup);
  reader.Read("--expires", flags.expires, SetTokenLifetime);
  if (!reader.status().ok()) return reader.status();
  if (absl::Status checked = CheckNewToken(token); !checked.ok()) return checked;
  return token;
}

std::string TokenLine(const v1::Token& token) {
  const v1::Scope& scope = token.scope();
  const bool expired = absl::UnixEpoch() + ToDuration(token.expires()) <= absl::Now();
  return TabbedLine(
      {token.name(), absl::StrJoin(VerbNames(token), ","),
       scope.kinds().empty() ? "all kinds" : "kinds " + absl::StrJoin(scope.kinds(), ","),
       scope.group().empty() ? "all groups" : "group " + scope.group(),
       token.has_expires() ? (expired ? "expired " : "expires ") + FormatTime(token.expires())
                           : ""});
}

std::string AuditLine(const v1::AuditEntry& entry) {
  return TabbedLine(
      {FormatTime(entry.time()), entry.who(), entry.action(), entry.target(), entry.details()});
}

std::string DescribePurge(const v1::PurgeResponse& total) {
  return absl::StrCat(total.jobs(), total.jobs() == 1 ? " job" : " jobs", " and the state of ",
                      total.actors(), total.actors() == 1 ? " actor" : " actors");
}

}  // namespace

absl::Status CreateTokenCommand(const ClientOptions& client, const TokenFlags& flags) {
  const absl::StatusOr<v1::CreateTokenRequest> wanted = ReadToken(flags);
  if (!wanted.ok()) return wanted.status();
  const absl::StatusOr<v1::CreateTokenResponse> made =
      ServerApi(client.server).CreateToken(*wanted);
  if (!made.ok()) return made.status();
  PrintWarnings(made->warnings());
  return Print(client.json ? NewTokenAsJson(made->token(), made->secret()).Line()
                           : Printable(made->secret()) + "\n");
}

absl::Status ListTokensCommand(const ClientOptions& client) {
  const absl::StatusOr<v1::ListTokensResponse> list = ServerApi(client.server).ListTokens();
  if (!list.ok()) return list.status();
  std::string out;
  for (const v1::Token& token : list->tokens()) {
    out += client.json ? TokenAsJson(token).Line() : TokenLine(token);
  }
  return Print(out);
}

absl::Status RevokeTokenCommand(const ClientOptions& client, const std::string& name) {
  if (absl::Status checked = RevocationOf(name).status(); !checked.ok()) return checked;
  const absl::StatusOr<v1::RevokeTokenResponse> done = ServerApi(client.server).RevokeToken(name);
  if (!done.ok()) return done.status();
  PrintWarnings(done->warnings());
  return Print(client.json ? RemovedAsJson(name).Line() : "Revoked the token " + name + ".\n");
}

absl::Status AuditCommand(const ClientOptions& client, const std::optional<std::string>& since) {
  v1::ListAuditRequest request;
  FlagReader reader(*request.mutable_since());
  reader.Read("--since", since, ReadMoment);
  if (!reader.status().ok()) return reader.status();
  ServerApi api(client.server);
  do {
    const absl::StatusOr<v1::ListAuditResponse> page = api.ListAudit(request);
    if (!page.ok()) return page.status();
    std::string out;
    for (const v1::AuditEntry& entry : page->entries()) {
      out += client.json ? AuditEntryAsJson(entry).Line() : AuditLine(entry);
    }
    if (absl::Status printed = Print(out); !printed.ok()) return printed;
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

absl::Status PurgeCommand(const ClientOptions& client, const PurgeFlags& flags) {
  v1::PurgeRequest request;
  request.set_kind(flags.kind);
  request.set_key(flags.key);
  request.set_group(flags.group);
  if (absl::Status checked = SearchOf(request).status(); !checked.ok()) return checked;
  ServerApi api(client.server);
  v1::PurgeResponse total;
  do {
    const absl::StatusOr<v1::PurgeResponse> page = api.Purge(request);
    if (!page.ok()) {
      if (!request.page_token().empty()) Complain("it stopped after " + DescribePurge(total));
      return page.status();
    }
    total.set_jobs(total.jobs() + page->jobs());
    total.set_actors(total.actors() + page->actors());
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  return Print(client.json ? PurgedAsJson(total).Line() : "Erased " + DescribePurge(total) + ".\n");
}

}  // namespace gyre
