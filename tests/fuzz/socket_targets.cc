// Streams of bytes, from a socket.

#include <sys/socket.h>

#include "gyre/v1/jobs.pb.h"
#include "kernel/testing.h"
#include "services/http/connection.h"
#include "services/http/site_check.h"
#include "services/protocol/channel.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

// A socket from which `input` can be read, and then its end. The other side is returned too.
std::pair<Fd, Fd> SocketWith(const std::string& input) {
  std::pair<Fd, Fd> ends = MakeSocketPair().value();
  send(ends.second.get(), input.data(), input.size(), MSG_DONTWAIT);
  shutdown(ends.second.get(), SHUT_WR);
  return ends;
}

SimulatedLoop& SharedLoop() {
  static SimulatedLoop loop({.threads = 1});
  return loop;
}

bool Frames(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  std::pair<Fd, Fd> ends = SocketWith(input);
  Channel channel(SharedLoop().loop());
  Require(channel.stream().Open(std::move(ends.first)).ok());
  bool received = false;
  bool ended = false;
  channel.Start<v1::JobSpec>([&](const v1::JobSpec&) { received = true; },
                             [&](const absl::Status&) { ended = true; });
  Require(SharedLoop().RunUntil([&] { return ended; }));
  return received;
}

class AnyRoute final : public HttpConnection::Owner {
 public:
  std::variant<const HttpHandler*, HttpResponse> Admit(HttpRequest& request) override {
    Require(PercentDecode(request.path).size() <= request.path.size());
    absl::Status verdict = CheckSite(request, {}, /*any_host=*/false);
    verdict.Update(ParseQuery(request.query, {"wait"}).status());
    if (!Accepted(verdict)) return HttpError(verdict);
    admitted = true;
    return &handler_;
  }
  void OnChange() override {}
  void OnEnd() override { connection.reset(); }

  std::optional<HttpConnection> connection;
  bool admitted = false;

 private:
  static Task<HttpResponse> Echo(const HttpRequest& request, EventStream&) {
    co_return HttpResponse{.body = request.body};
  }

  const HttpHandler handler_ = Echo;
};

bool Http(const std::string& input) {
  std::pair<Fd, Fd> ends = SocketWith(input);
  OutputBudget budget(SharedLoop().loop());
  AnyRoute owner;
  HttpConnection& connection =
      owner.connection.emplace(SharedLoop().loop(), std::nullopt, 1000, budget, owner);
  Require(connection.Start(std::move(ends.first)).ok());
  Require(SharedLoop().RunUntil([&] { return !owner.connection.has_value(); }));
  return owner.admitted;
}

}  // namespace

FuzzTargetsByName SocketTargets() {
  return {
      {"frames", {Frames, std::string("\6\0\0\0\n\4echo", 10)}},
      {"http",
       {Http,
        "POST /a%20b?wait=1s HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\nExpect: "
        "100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\nGET / "
        "HTTP/1.0\r\n\r\n"}},
  };
}

}  // namespace gyre
