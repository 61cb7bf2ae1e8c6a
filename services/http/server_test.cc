#include "services/http/server.h"

#include <sys/socket.h>

#include <array>
#include <stdexcept>

#include "absl/strings/match.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/future.h"
#include "kernel/testing.h"
#include "services/http/connection.h"
#include "services/security/tokens.h"

namespace gyre {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// The loop never waits here, so its clock moves only when a test moves it.
class HttpServerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    server_.Show("/echo", [](const HttpRequest& request) {
      return HttpResponse{.body = "<" + request.query + ">"};
    });
    server_.Route("POST", "/later",
                  [this](const HttpRequest& request, EventStream&) { return Later(request); });
    ASSERT_TRUE(server_.Listen(*Address::Parse("127.0.0.1:0")).ok());
  }

  Task<HttpResponse> Later(const HttpRequest& request) {
    Future<absl::Status> told;
    later_ = told.resolver();
    EXPECT_TRUE((co_await told).ok());
    co_return HttpResponse{.body = "<" + request.body + ">"};
  }

  void Turn() { loop_.loop().Run(RunMode::kNoWait); }

  Fd Connect() { return Connect(server_.address()); }

  Fd Connect(const Address& address) {
    Fd client(socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_EQ(connect(client.get(), address.data(), address.size()), 0);
    Turn();
    return client;
  }

  void Send(const Fd& client, std::string_view bytes) {
    for (; !bytes.empty(); Turn()) {
      const ssize_t sent =
          send(client.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      ASSERT_TRUE(sent >= 0 || errno == EAGAIN) << "the server has closed the connection";
      if (sent > 0) bytes.remove_prefix(sent);
    }
  }

  // Until `end`, if given, or else until the server closes the connection.
  std::string Receive(const Fd& client, const std::string& end = "") {
    std::string text;
    for (; end.empty() || !absl::EndsWith(text, end); Turn()) {
      std::array<char, 4096> chunk{};
      const ssize_t size = recv(client.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
      if (size == 0 || (size < 0 && errno != EAGAIN)) break;
      if (size > 0) text.append(chunk.data(), size);
    }
    return text;
  }

  std::string Ask(const std::string& request) {
    const Fd client = Connect();
    Send(client, request);
    return Receive(client);
  }

  SimulatedLoop loop_;
  Resolver<absl::Status> later_;
  HttpServer server_{loop_.loop(),
                     {.max_connections = 8, .max_body_bytes = 50'000, .max_held_bytes = 100'000}};
};

TEST_F(HttpServerTest, KeepsAConnectionWhoseRequestsComeAByteAtATime) {
  const Fd client = Connect();
  for (const std::string query : {"a", "b"}) {
    for (const char byte : "GET /echo?" + query + " HTTP/1.1\r\n\r\n") Send(client, {&byte, 1});
    EXPECT_THAT(Receive(client, ">"),
                AllOf(StartsWith("HTTP/1.1 200 OK\r\n"), EndsWith("\r\n\r\n<" + query + ">")));
  }
}

TEST_F(HttpServerTest, ARouteThatThrowsFailsOnlyItsOwnRequest) {
  server_.Show("/throw", [](const HttpRequest&) -> HttpResponse { throw std::out_of_range("x"); });
  EXPECT_THAT(Ask("GET /throw HTTP/1.1\r\n\r\nGET /echo?2 HTTP/1.0\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 500 "), EndsWith("<2>")));
}

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  const Fd client = Connect();
  Send(client, "POST /later HTTP/1.1\r\nContent-Length: 2\r\n\r\nhiGET /echo?2 HTTP/1.0\r\n\r\n");
  while (!later_.pending()) Turn();
  later_(absl::OkStatus());
  EXPECT_THAT(Receive(client), ContainsRegex("<hi>HTTP/1.1 200 .*Connection: close.*<2>$"));
}

TEST_F(HttpServerTest, ReadsPipelinedRequestsNoFasterThanItAnswersThem) {
  // It drops a connection that holds more than twice what may be read ahead.
  HttpServer server(loop_.loop(), {.max_held_bytes = 256 << 10});
  server.Show("/", [](const HttpRequest& request) { return HttpResponse{.body = request.query}; });
  ASSERT_TRUE(server.Listen(*Address::Parse("127.0.0.1:0")).ok());
  std::string requests;
  for (int i = 0; i < 400; ++i)
    requests += "GET / HTTP/1.1\r\nA: " + std::string(2000, 'x') + "\r\n\r\n";
  const Fd client = Connect(server.address());
  Send(client, requests + "GET /?last HTTP/1.0\r\n\r\n");
  EXPECT_TRUE(Receive(client).ends_with("\r\n\r\nlast"));
}

TEST_F(HttpServerTest, HeadGivesTheLengthAndNoBody) {
  EXPECT_THAT(Ask("HEAD /echo?abc HTTP/1.0\r\n\r\n"),
              AllOf(HasSubstr("Content-Length: 5\r\n"), EndsWith("\r\n\r\n")));
}

TEST_F(HttpServerTest, SaysWhyItRefuses) {
  EXPECT_THAT(Ask("GET / HTTP/1.0\r\n\r\n"), AllOf(HasSubstr(" 404 "), HasSubstr("/echo")));
  EXPECT_THAT(Ask("PUT /echo HTTP/1.0\r\n\r\n"),
              AllOf(HasSubstr(" 405 "), HasSubstr("Allow: GET, HEAD\r\n")));
  EXPECT_THAT(Ask("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), HasSubstr(" 400 "));
  const std::string filler(100'000, 'x');
  EXPECT_THAT(Ask("GET /echo HTTP/1.1\r\nA: " + filler + "\r\n\r\n"), HasSubstr(" 431 "));
  EXPECT_THAT(Ask("POST /later HTTP/1.1\r\nContent-Length: 100000\r\n\r\n" + filler),
              HasSubstr(" 413 "));
}

TEST_F(HttpServerTest, ARouteIsGuardedUnlessItSaysOtherwise) {
  internal::Secrets secrets;
  secrets.add_token_digests(DigestOfToken("client"));
  secrets.add_admin_token_digests(DigestOfToken("admin"));
  server_.SetSecrets(secrets);
  server_.Show(
      "/admin", [](const HttpRequest&) { return HttpResponse(); }, Access::kAdmin);
  const auto ask = [this](const std::string& path, const std::string& token) {
    const Fd client = Connect();
    const std::string head = "GET " + path + " HTTP/1.0\r\nAuthorization: Bearer " + token;
    for (const char byte : head) Send(client, {&byte, 1});
    Send(client, "\r\n\r\n");
    return Receive(client);
  };
  EXPECT_THAT(ask("/echo", "wrong"), HasSubstr(" 401 "));
  EXPECT_THAT(ask("/echo", "client"), HasSubstr(" 200 "));
  EXPECT_THAT(ask("/admin", "client"), HasSubstr(" 403 "));
  EXPECT_THAT(ask("/admin", "admin"), HasSubstr(" 200 "));
}

TEST_F(HttpServerTest, ARequestEndsWhenItsTokenLosesTheRightsOfItsRoute) {
  internal::Secrets secrets;
  secrets.add_token_digests(DigestOfToken("client"));
  secrets.add_admin_token_digests(DigestOfToken("demoted"));
  server_.SetSecrets(secrets);
  server_.Route(
      "POST", "/admin", [this](const HttpRequest& request, EventStream&) { return Later(request); },
      Access::kAdmin);
  const Fd client = Connect();
  Send(client, "POST /admin HTTP/1.0\r\nAuthorization: Bearer demoted\r\n\r\n");
  Turn();
  secrets.add_token_digests(DigestOfToken("demoted"));
  secrets.set_admin_token_digests(0, DigestOfToken("admin"));
  server_.SetSecrets(secrets);
  EXPECT_THAT(Receive(client), HasSubstr(" 403 "));
}

TEST_F(HttpServerTest, ATrailerIsNoHeader) {
  server_.Route(
      "POST", "/keys", [](const HttpRequest& request, EventStream&) -> Task<HttpResponse> {
        co_return HttpResponse{.body = request.idempotency_keys.empty() ? "none" : "some"};
      });
  EXPECT_THAT(Ask("POST /keys HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                  "Transfer-Encoding: chunked\r\n\r\n0\r\nIdempotency-Key: late\r\n\r\n"),
              EndsWith("none"));
}

TEST_F(HttpServerTest, DropsARequestThatTrickles) {
  const Fd client = Connect();
  Send(client, "GET /echo?1 HTTP/1.1\r\n\r\nGET /e");
  Receive(client, "<1>");
  Turn();
  loop_.Block(HttpConnection::kTransferTime / 2);
  Send(client, "c");
  loop_.Block(HttpConnection::kTransferTime / 2);
  EXPECT_THAT(Receive(client), HasSubstr(" 408 "));
}

TEST_F(HttpServerTest, IdleClientsShutOutNeitherANewOneNorOneThatWaits) {
  const Fd waiting = Connect();
  Send(waiting, "POST /later HTTP/1.0\r\n\r\n");
  while (!later_.pending()) Turn();
  std::vector<Fd> idle(20);
  for (Fd& client : idle) client = Connect();
  EXPECT_THAT(Ask("GET /echo HTTP/1.0\r\n\r\n"), HasSubstr(" 200 "));
  EXPECT_EQ(Receive(idle.front()), "");
  later_(absl::OkStatus());
  EXPECT_THAT(Receive(waiting), HasSubstr(" 200 "));
}

TEST_F(HttpServerTest, HalfSentRequestsCannotHoldMoreThanTheLimit) {
  std::vector<Fd> hoarders(3);
  for (Fd& client : hoarders) {
    client = Connect();
    Send(client,
         "POST /later HTTP/1.0\r\nContent-Length: 45000\r\n\r\n" + std::string(44'999, 'x'));
  }
  EXPECT_EQ(Receive(hoarders.front()), "");
  Send(hoarders.back(), "x");
  while (!later_.pending()) Turn();
}

TEST_F(HttpServerTest, ASlowBodyThatKeepsComingIsGivenTime) {
  const Fd client = Connect();
  Send(client, "POST /later HTTP/1.0\r\nContent-Length: 40001\r\n\r\n" + std::string(40'000, 'x'));
  Turn();
  loop_.Block(HttpConnection::kTransferTime + absl::Seconds(2));
  Turn();
  Send(client, "x");
  while (!later_.pending()) Turn();
  later_(absl::OkStatus());
  EXPECT_THAT(Receive(client), HasSubstr(" 200 "));
}

TEST_F(HttpServerTest, TheHandlerOfAClientThatHasGoneIsCancelled) {
  Send(Connect(), "POST /later HTTP/1.1\r\n\r\n");
  while (!later_.pending()) Turn();
  while (later_.pending()) {
    loop_.Block(absl::Seconds(1));
    Turn();
  }
  EXPECT_THAT(Ask("GET /echo HTTP/1.0\r\n\r\n"), HasSubstr(" 200 "));
}

}  // namespace
}  // namespace gyre
