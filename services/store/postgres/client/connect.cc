#include "services/store/postgres/client/connect.h"

#include <postgresql/libpq-fe.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "services/store/error.h"
#include "services/store/postgres/client/password_file.h"

namespace gyre::postgres {
namespace {

using Parameters = std::map<std::string, std::string>;

// Frees `options`.
Parameters ParametersIn(PQconninfoOption* options) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owned(options, PQconninfoFree);
  Parameters parameters;
  for (; options != nullptr && options->keyword != nullptr; ++options) {
    if (options->val != nullptr) parameters[options->keyword] = options->val;
  }
  return parameters;
}

// Empty if the user has named none. libpq's own rule goes on holding for ~/.pgpass.
std::string NamedPasswordFile(const std::string& url) {
  std::string path = ParametersIn(PQconninfoParse(url.c_str(), nullptr))["passfile"];
  const char* const variable = std::getenv("PGPASSFILE");
  return path.empty() && variable != nullptr ? variable : path;
}

std::string UrlOf(const Parameters& parameters) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : parameters) {
    std::string& pair = pairs.emplace_back(name + "=");
    for (const unsigned char byte : value) absl::StrAppendFormat(&pair, "%%%02x", byte);
  }
  return absl::StrCat("postgresql://?", absl::StrJoin(pairs, "&"));
}

// A verbose message has a line such as "FATAL:  28P01: password..." for each server that gave an
// error. The last is the one at which libpq gave up.
std::string LastSqlState(const std::string& message) {
  constexpr size_t kLength = 5;
  const auto is_code = [](char c) { return absl::ascii_isdigit(c) || absl::ascii_isupper(c); };
  std::string last;
  for (const absl::string_view part : absl::StrSplit(message, ":  ")) {
    if (part.find(':') == kLength && std::ranges::all_of(part.substr(0, kLength), is_code)) {
      last = std::string(part.substr(0, kLength));
    }
  }
  return last;
}

// Only what is known to last counts: to wait in vain is better than to exit during a failover.
bool IsRefusal(const std::string& verbose_message) {
  const std::string state = LastSqlState(verbose_message);
  // PgBouncer has this one code for everything, and does not translate its messages.
  if (state == "08P01") {
    return std::ranges::any_of(
        std::array{"authentication failed", "no such ", "does not exist", "unsupported startup"},
        [&](const char* words) { return absl::StrContains(verbose_message, words); });
  }
  // A bad value in `options`, a failed login, no such database, and a missing right.
  return std::ranges::any_of(std::array{"22", "28", "3D", "42"},
                             [&](const char* family) { return state.starts_with(family); });
}

std::string_view PortOrDefault(std::string_view port) { return port.empty() ? "5432" : port; }

}  // namespace

void Disconnector::operator()(PGconn* connection) const { PQfinish(connection); }

Connection Connect(const std::string& url, const std::string& name) {
  const PasswordFileCopy passwords(NamedPasswordFile(url));
  // The URL overrides what comes before it, and is overridden by what follows, unless that is
  // empty.
  const std::array<const char*, 9> keys = {
      "connect_timeout",      "keepalives_idle", "tcp_user_timeout",
      "target_session_attrs", "dbname",          "application_name",
      "client_encoding",      "passfile",        nullptr};
  const std::array<const char*, 9> values = {
      "3",         "30",         "60000", "read-write",
      url.c_str(), name.c_str(), "UTF8",  passwords.path().c_str(),
      nullptr};
  Connection connection(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
  PGconn* raw = connection.get();
  if (PQstatus(raw) == CONNECTION_OK) return connection;

  // libpq shows the code of a failure to connect only in a verbose message, which cannot be asked
  // for before the first try.
  const std::string plain = PQerrorMessage(raw);
  const PGVerbosity usual = PQsetErrorVerbosity(raw, PQERRORS_VERBOSE);
  PQreset(raw);
  PQsetErrorVerbosity(raw, usual);
  if (PQstatus(raw) == CONNECTION_OK) return connection;
  const std::string verbose = PQerrorMessage(raw);
  if (PQconnectionNeedsPassword(raw) == 0 && !IsRefusal(verbose)) Throw(plain);
  // Not `plain`: the first try may have failed for another reason.
  Throw(verbose.substr(0, verbose.rfind("\nLOCATION:")), absl::StatusCode::kFailedPrecondition);
}

std::string WithAnsweringHostFirst(const std::string& url, PGconn* connection) {
  // The hosts may have come from the environment or a service file.
  Parameters used = ParametersIn(PQconninfo(connection));
  std::map<std::string, std::vector<std::string>> lists;
  size_t count = 0;
  for (const char* name : {"host", "hostaddr", "port"}) {
    lists[name] = absl::StrSplit(used[name], ',');
    count = std::max(count, lists[name].size());
  }
  // A single port stands for all hosts.
  const auto entry = [&lists](const char* name, size_t index) -> const std::string& {
    return lists[name][std::min(index, lists[name].size() - 1)];
  };
  const auto answered = [&](size_t index) {
    const std::string& address = entry("hostaddr", index);
    return (address.empty() ? entry("host", index) == PQhost(connection)
                            : address == PQhostaddr(connection)) &&
           PortOrDefault(entry("port", index)) == PortOrDefault(PQport(connection));
  };
  size_t index = 0;
  while (index < count && !answered(index)) ++index;
  if (index == 0 || index == count) return url;

  Parameters parameters = ParametersIn(PQconninfoParse(url.c_str(), nullptr));
  for (auto& [name, list] : lists) {
    if (list.size() != count) continue;
    std::ranges::rotate(list, list.begin() + static_cast<ptrdiff_t>(index));
    parameters[name] = absl::StrJoin(list, ",");
  }
  return UrlOf(parameters);
}

void Throw(const std::string& message, absl::StatusCode code) {
  const std::vector<std::string> words =
      absl::StrSplit(message, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
  throw StoreError("PostgreSQL: " + absl::StrJoin(words, " "), code);
}

}  // namespace gyre::postgres
