#include "services/supervisor/web/route.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/common/text.h"

namespace gyre::web {

absl::Status In(const char* part, const absl::Status& fault) {
  return absl::InvalidArgumentError(absl::StrCat(part, ": ", fault.message()));
}

absl::StatusOr<bool> FlagIn(Call& call, const char* parameter) {
  if (!call.parameters.contains(parameter)) return false;
  // An empty one is refused, or a bare `?dry_run` would make the change.
  const std::string& text = call.parameters[parameter];
  if (text == "true" || text == "false") return text == "true";
  return absl::InvalidArgumentError(
      absl::StrCat(parameter, ": ", Quoted(text), " is not true or false"));
}

absl::StatusOr<uint64_t> NumberIn(Call& call, const char* parameter, uint64_t unless_given,
                                  uint64_t least, uint64_t most) {
  const std::string& text = call.parameters[parameter];
  if (text.empty()) return unless_given;
  uint64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return absl::InvalidArgumentError(
      absl::StrCat(parameter, ": ", Quoted(text), " is not a number from ", least, " to ", most));
}

Task<SharedAnswer> Ask(const Call& call, absl::StatusOr<internal::Request> request, bool large) {
  if (!request.ok()) co_return request.status();
  AwaitedRequest awaited(call.router, call.budget, call.http.caller, *std::move(request), large);
  SharedAnswer reply;
  do {
    reply = co_await awaited.Next();
  } while (reply.ok() && (*reply)->get().more());
  co_return reply;
}

HttpResponse WithWarnings(JsonObject json,
                          const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  if (!warnings.empty()) json.Texts("warnings", {warnings.begin(), warnings.end()});
  return JsonResponse(json);
}

HttpResponse SharedResponse(const Call& call, const SharedReply& reply, std::string_view form,
                            absl::FunctionRef<JsonObject()> json) {
  HttpResponse response = JsonResponse(JsonObject());
  response.shared_body = Render(call.budget, reply, form, [&json] { return json().Line(); });
  return response;
}

}  // namespace gyre::web
