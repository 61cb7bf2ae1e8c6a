#include "services/http/server.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "services/common/log.h"
#include "services/http/connection.h"
#include "services/http/site_check.h"
#include "services/security/certificates.h"

namespace gyre {
namespace {

// What every connection may hold: more than an ordinary request, and little even for all of them.
constexpr size_t kSmallBytes = 4096;

template <typename Value>
std::string ListKeys(const std::map<std::string, Value>& map) {
  return absl::StrJoin(map, ", ",
                       [](std::string* list, const auto& entry) { *list += entry.first; });
}

// The arguments, if the path fits the pattern.
std::optional<std::vector<std::string>> Match(const std::string& pattern,
                                              const std::vector<std::string>& path) {
  const std::vector<absl::string_view> wanted = absl::StrSplit(pattern, '/');
  if (wanted.size() != path.size()) return {};
  std::vector<std::string> arguments;
  for (size_t i = 0; i < path.size(); ++i) {
    if (absl::StartsWith(wanted[i], "{")) {
      arguments.push_back(PercentDecode(path[i]));
    } else if (wanted[i] != path[i]) {
      return {};
    }
  }
  return arguments;
}

}  // namespace

// One connection, with its place in the server's lists and its share of the held bytes.
class HttpServer::Client final : private HttpConnection::Owner {
 public:
  explicit Client(HttpServer& server)
      : server_(server),
        connection_(server.listener_.loop(), server.tls_, server.options_.max_body_bytes,
                    server.budget_, *this) {}
  ~Client() override { server_.held_bytes_ -= held_bytes_; }

  // `self` is in the server's `others_`.
  void Start(std::list<Client>::iterator self, Fd socket) {
    self_ = self;
    if (!connection_.Start(std::move(socket)).ok()) OnEnd();
  }

  HttpConnection& connection() { return connection_; }

 private:
  std::variant<const HttpHandler*, HttpResponse> Admit(HttpRequest& request) override {
    return server_.Admit(request);
  }

  void OnChange() override {
    std::list<Client>* const list = connection_.handling() ? &server_.handled_ : &server_.others_;
    list->splice(list->end(), *std::exchange(list_, list), self_);
    server_.held_bytes_ -= std::exchange(held_bytes_, connection_.held_bytes());
    server_.held_bytes_ += held_bytes_;
    if (server_.held_bytes_ > server_.options_.max_held_bytes) {
      server_.shedder_.Start([&server = server_] { server.Shed(); });
    }
  }

  void OnEnd() override { list_->erase(self_); }

  HttpServer& server_;
  std::list<Client>* list_ = &server_.others_;
  std::list<Client>::iterator self_;
  size_t held_bytes_ = 0;
  HttpConnection connection_;
};

HttpServer::HttpServer(Loop& loop, HttpOptions options)
    : options_(std::move(options)), budget_(loop), listener_(loop), shedder_(loop) {}

HttpServer::~HttpServer() = default;

void HttpServer::Route(const std::string& method, const std::string& path, HttpHandler handler,
                       Access access) {
  routes_[path][method] = {std::move(handler), access};
}

void HttpServer::Show(const std::string& path,
                      std::function<HttpResponse(const HttpRequest&)> answer, Access access) {
  // The closure lives in routes_, so it outlives its tasks.
  const auto handler = [answer = std::move(answer)](const HttpRequest& request,
                                                    EventStream&) -> Task<HttpResponse> {
    co_return answer(request);
  };
  Route("GET", path, handler, access);
}

void HttpServer::SetSecrets(const internal::Secrets& secrets) {
  // Their certificates may no longer be trusted.
  if (secrets.authorities() != secrets_.authorities()) {
    handled_.clear();
    others_.clear();
  }
  secrets_ = secrets;
  for (auto next = handled_.begin(); next != handled_.end();) {
    HttpConnection& connection = (next++)->connection();
    const HttpRequest& request = *connection.handling();
    const absl::Status verdict =
        gyre::Admit(secrets_, request.access, request.credentials()).status();
    if (!verdict.ok()) connection.Interrupt(HttpError(verdict));
  }
  if (secrets.certificate().empty()) return;
  absl::StatusOr<TlsContext> tls =
      ServerContextFor({secrets.certificate(), secrets.key(), secrets.authorities()});
  if (tls.ok()) {
    tls_ = *std::move(tls);
  } else {
    LogError("cannot use the certificates for HTTP",
             {{"cause", std::string(tls.status().message())}});
  }
}

absl::Status HttpServer::Listen(const Address& address) {
  if (absl::Status listening = listener_.Listen(address); !listening.ok()) return listening;
  return listener_.Start([this](absl::StatusOr<Fd> socket) {
    if (socket.ok()) return Adopt(*std::move(socket));
    LogWarning("cannot accept HTTP connections for now",
               {{"reason", std::string(socket.status().message())}});
  });
}

void HttpServer::Adopt(Fd socket) {
  if (!tls_ && !secrets_.certificate().empty()) return;
  if (handled_.size() + others_.size() >= options_.max_connections) {
    (others_.empty() ? handled_ : others_).pop_front();
  }
  const auto client = others_.emplace(others_.end(), *this);
  client->Start(client, std::move(socket));
}

const HttpServer::Methods* HttpServer::Find(HttpRequest& request) const {
  const std::vector<std::string> segments = absl::StrSplit(request.path, absl::MaxSplits('/', 16));
  for (const auto& [pattern, methods] : routes_) {
    if (std::optional<std::vector<std::string>> arguments = Match(pattern, segments)) {
      request.arguments = *std::move(arguments);
      return &methods;
    }
  }
  return nullptr;
}

std::variant<const HttpHandler*, HttpResponse> HttpServer::Admit(HttpRequest& request) {
  const Methods* const methods = Find(request);
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const Endpoint* const endpoint =
      methods != nullptr && methods->contains(method) ? &methods->at(method) : nullptr;
  const Access access = endpoint != nullptr ? endpoint->access : Access::kClient;
  if (access == Access::kOpen) return &endpoint->handler;

  // A caller who is not admitted does not even learn which routes there are.
  const absl::StatusOr<SharedCaller> caller = gyre::Admit(secrets_, access, request.credentials());
  absl::Status verdict = caller.status();
  // A page that has pointed its own name here has no token, and fails to verify a certificate.
  const bool any_host = tls_.has_value() || ChecksTokens(secrets_);
  verdict.Update(CheckSite(request, options_.host_names, any_host));
  if (!verdict.ok()) return HttpError(verdict);
  request.caller = *caller;
  request.access = access;

  if (methods == nullptr) return HttpError(404, "not found; there are " + ListKeys(routes_));
  if (endpoint == nullptr) {
    const std::string allowed = ListKeys(*methods) + (methods->contains("GET") ? ", HEAD" : "");
    HttpResponse refusal = HttpError(405, "this path takes " + allowed);
    refusal.headers = {{"Allow", allowed}};
    return refusal;
  }
  if (const size_t limit = options_.max_connections / 2; handled_.size() >= limit) {
    return HttpError(503, absl::StrCat("the server is at its limit of ", limit, " open requests"));
  }
  return &endpoint->handler;
}

void HttpServer::Shed() {
  // Well below the limit, so that this walk is rare.
  const size_t enough = options_.max_held_bytes / 4 * 3;
  for (std::list<Client>* list : {&others_, &handled_}) {
    for (auto next = list->begin(); next != list->end() && held_bytes_ > enough;) {
      next = next->connection().held_bytes() > kSmallBytes ? list->erase(next) : std::next(next);
    }
  }
}

}  // namespace gyre
