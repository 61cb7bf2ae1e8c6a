#include "services/http/message.h"

#include <uriparser/Uri.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"

namespace gyre {
namespace {

std::string Decode(std::string text, UriBool plus_is_space) {
  text.resize(uriUnescapeInPlaceExA(text.data(), plus_is_space, URI_BR_DONT_TOUCH) - text.data());
  return text;
}

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kAlreadyExists:
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

std::string ServerSentEvent(std::string_view name, const std::string& json) {
  return absl::StrCat("event: ", std::string(name), "\ndata: ", json, "\n");
}

HttpResponse JsonResponse(const JsonObject& json, int status) {
  return {.status = status, .body = json.Line(), .content_type = "application/json"};
}

HttpResponse HttpError(int status, std::string_view message) {
  HttpResponse response = JsonResponse(JsonObject().Text("error", message), status);
  if (status == 401) response.headers = {{"WWW-Authenticate", R"(Bearer realm="gyre")"}};
  if (status == 429 || status == 503) response.headers = {{"Retry-After", "1"}};
  return response;
}

HttpResponse HttpError(const absl::Status& error) {
  return HttpError(HttpStatusOf(error.code()), std::string(error.message()));
}

std::string PercentDecode(std::string_view text) { return Decode(std::string(text), URI_FALSE); }

absl::StatusOr<Parameters> ParseQuery(const std::string& query,
                                      const std::vector<std::string>& known) {
  Parameters parameters;
  for (const absl::string_view part : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(part, absl::MaxSplits('=', 1));
    const std::string name = Decode(sides.first, URI_TRUE);
    const std::string value = Decode(sides.second, URI_TRUE);
    if (std::ranges::count(known, name) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no parameter ", Quoted(name), "; this route takes ",
                       known.empty() ? "none" : absl::StrJoin(known, ", ")));
    }
    if (!IsUtf8(value)) return absl::InvalidArgumentError(Quoted(name) + " is not UTF-8");
    if (!parameters.emplace(name, value).second) {
      return absl::InvalidArgumentError(Quoted(name) + " is given twice");
    }
  }
  return parameters;
}

}  // namespace gyre
