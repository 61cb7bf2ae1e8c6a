#include "services/routing/node_links.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>

#include <cstdio>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernel/clock.h"
#include "kernel/combinators.h"
#include "kernel/sleep.h"
#include "services/common/log.h"
#include "services/routing/preamble.h"

namespace gyre {
namespace {

constexpr absl::Duration kTimeToConnect = absl::Seconds(3);
constexpr absl::Duration kPauseAfterFailure = absl::Milliseconds(100);
constexpr absl::Duration kWarnEvery = absl::Seconds(30);
// A link across a broken network ends after this long, even while both nodes keep their leases.
constexpr int kSilenceMs = 8000;

// The server name is the one part of a handshake that the dialler fills in, and the key covers it.
constexpr char kNameSuffix[] = ".gyre";

unsigned CopyKey(SSL* session, unsigned char* to, unsigned room) {
  const auto& key = *static_cast<std::string*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
  return key.size() > room ? 0 : key.copy(reinterpret_cast<char*>(to), room);
}

absl::StatusOr<TlsContext> ContextFor(TlsContext::Side side, std::string& key) {
  return TlsContext::Custom(side, [&](SSL_CTX* context) {
    SSL_CTX_set_app_data(context, &key);
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    if (side == TlsContext::Side::kServer) {
      // It has no certificate, so a handshake without the key fails.
      SSL_CTX_set_psk_server_callback(
          context, [](SSL* session, const char*, unsigned char* to, unsigned room) {
            return CopyKey(session, to, room);
          });
      return absl::OkStatus();
    }
    // It trusts no authority, so a server that shows a certificate in place of the key fails.
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_psk_client_callback(
        context, [](SSL* session, const char*, char* identity, unsigned identity_room,
                    unsigned char* to, unsigned room) {
          std::snprintf(identity, identity_room, "gyre");
          return CopyKey(session, to, room);
        });
    return absl::OkStatus();
  });
}

Task<absl::Status> ShakeHands(TlsStream& stream, Fd socket) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &kSilenceMs, sizeof(kSilenceMs));
  const absl::Status status = stream.Open(std::move(socket));
  if (!status.ok()) co_return status;
  // It fails if the other side has already hung up, which the handshake says better.
  stream.SetKeepAlive(absl::Seconds(2)).IgnoreError();
  co_return co_await stream.Handshake();
}

}  // namespace

void NodeLinks::SetIdentity(uint32_t node, std::string key) {
  node_ = node;
  if (key.empty() || key == key_) return;
  key_ = std::move(key);
  client_ = ContextFor(TlsContext::Side::kClient, key_);
  server_ = ContextFor(TlsContext::Side::kServer, key_);
}

Task<absl::StatusOr<std::unique_ptr<Stream>>> NodeLinks::Dial(Address address,
                                                              uint64_t incarnation) {
  auto stream = co_await WithTimeout(kTimeToConnect, Connect(address, incarnation));
  if (stream.ok()) co_return stream;
  if (address.family() != AF_UNSPEC && loop_.NowNs() >= warn_again_ns_) {
    warn_again_ns_ = DeadlineNs(loop_.NowNs(), kWarnEvery);
    LogWarning("cannot reach another node; if it is running, check its --advertise and the network",
               {{"node", address.ToString()}, {"cause", std::string(stream.status().message())}});
  }
  co_await Sleep(kPauseAfterFailure);
  co_return stream;
}

Task<absl::StatusOr<std::unique_ptr<Stream>>> NodeLinks::Connect(Address address,
                                                                 uint64_t incarnation) {
  if (!client_.ok()) co_return client_.status();
  Stream plain(loop_);
  absl::Status status = co_await plain.Connect(address);
  if (status.ok()) status = co_await plain.Send(PreambleFor(incarnation));
  if (!status.ok()) co_return status;
  Fd socket(fcntl(plain.fd(), F_DUPFD_CLOEXEC, 0));
  plain.Close();
  auto stream = std::make_unique<TlsStream>(loop_, *client_, absl::StrCat(node_, kNameSuffix));
  status = co_await ShakeHands(*stream, std::move(socket));
  if (!status.ok()) co_return status;
  co_return stream;
}

Task<absl::StatusOr<NodeLinks::Accepted>> NodeLinks::Accept(Fd socket) {
  if (!server_.ok()) co_return server_.status();
  auto stream = std::make_unique<TlsStream>(loop_, *server_);
  Task<absl::Status> handshake = ShakeHands(*stream, std::move(socket));
  const absl::Status status = co_await WithTimeout(kTimeToConnect, std::move(handshake));
  if (!status.ok()) co_return status;
  uint32_t node = 0;
  if (!absl::SimpleAtoi(absl::StripSuffix(stream->ServerName(), kNameSuffix), &node)) {
    co_return absl::InvalidArgumentError("the other side did not name its node");
  }
  co_return Accepted{std::move(stream), node};
}

}  // namespace gyre
