// What a route is asked, and what it answers.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernel/task.h"
#include "services/json/json_writer.h"
#include "services/runtime/output_budget.h"
#include "services/security/access.h"

namespace gyre {

struct HttpRequest {
  std::string method;
  // Both as they were sent, still percent-encoded.
  std::string path;
  std::string query;
  // What stood for each {NAME} of the route's path, decoded.
  std::vector<std::string> arguments;
  std::string body;
  // The value of each Idempotency-Key header.
  std::vector<std::string> idempotency_keys;

  // The server has checked these before a route sees them. The first is a secret.
  std::string authorization;
  std::string host;
  std::string origin;
  std::string fetch_site;
  bool has_certificate = false;
  std::string subject;
  SharedCaller caller;
  // That of its route.
  Access access = Access::kClient;

  Credentials credentials() const { return {authorization, has_certificate, subject}; }
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  // Written as they are: never put users' text here.
  std::vector<std::pair<std::string, std::string>> headers;
  // If set, it is sent in place of `body`.
  OutputBudget::Bytes shared_body;
};

// Turns an answer into server-sent events. What the handler then returns is sent as a last event,
// `error`, and the connection is closed.
class EventStream {
 public:
  virtual ~EventStream() = default;
  // Takes any number of what ServerSentEvent gives. Returns false, and sends nothing, if the client
  // is too far behind.
  virtual bool Send(OutputBudget::Bytes events) = 0;
};

// `json` is one line, with its newline.
std::string ServerSentEvent(std::string_view name, const std::string& json);

// Its task is destroyed if the client goes first. Both arguments outlive that.
using HttpHandler = std::function<Task<HttpResponse>(const HttpRequest&, EventStream&)>;

HttpResponse JsonResponse(const JsonObject& json, int status = 200);
HttpResponse HttpError(int status, std::string_view message);
HttpResponse HttpError(const absl::Status& error);

// Decodes one segment of a path.
std::string PercentDecode(std::string_view text);

// Refuses a parameter that is not among `known`, is given twice or is not UTF-8.
using Parameters = std::map<std::string, std::string>;
absl::StatusOr<Parameters> ParseQuery(const std::string& query,
                                      const std::vector<std::string>& known);

}  // namespace gyre
