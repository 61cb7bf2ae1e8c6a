#include "services/supervisor/reload/reload_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gyre/internal/control.pb.h"
#include "kernel/io/address.h"
#include "kernel/loop.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr size_t kMaxClients = 64;

bool IsLeftOver(const Address& address) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(address.host(), ignored)) return false;
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), address.data(), address.size()) != 0 && errno == ECONNREFUSED;
}

// Those who could send the server SIGHUP.
bool MayReload(const Stream& stream) {
  const absl::StatusOr<ucred> peer = stream.PeerCredentials();
  return peer.ok() && (peer->uid == 0 || peer->uid == geteuid());
}

}  // namespace

ReloadSocket::ReloadSocket(Loop& loop, absl::AnyInvocable<void(Done)> reload)
    : reload_(std::move(reload)), listener_(loop) {}

absl::Status ReloadSocket::Listen(const std::string& path) {
  const absl::StatusOr<Address> address = Address::Unix(path);
  if (!address.ok()) return address.status();
  if (IsLeftOver(*address)) unlink(path.c_str());
  if (absl::Status listening = listener_.Listen(*address); !listening.ok()) return listening;
  return listener_.Start([this](absl::StatusOr<Fd> socket) {
    if (socket.ok() && clients_.size() < kMaxClients) Adopt(*std::move(socket));
  });
}

void ReloadSocket::Adopt(Fd socket) {
  auto stream = std::make_unique<Stream>(listener_.loop());
  if (!stream->Open(std::move(socket)).ok() || !MayReload(*stream)) return;
  const uint64_t id = next_client_++;
  const auto answer = [this, id](const absl::Status& outcome) {
    const auto client = clients_.find(id);
    if (client == clients_.end()) return;
    internal::AdminAnswer message;
    message.set_code(outcome.raw_code());
    message.set_message(std::string(outcome.message()));
    client->second.Send(message).IgnoreError();
  };
  Channel& channel = clients_.try_emplace(id, std::move(stream)).first->second;
  channel.Start<internal::AdminCall>(
      [this, answer](const internal::AdminCall& call) {
        if (call.has_reload()) return reload_(answer);
        answer(absl::UnimplementedError("this socket is only for reloads"));
      },
      [this, id](const absl::Status&) { clients_.erase(id); });
}

absl::Status ReloadThroughSocket(const std::string& path) {
  const absl::StatusOr<Address> address = Address::Unix(path);
  if (!address.ok()) return address.status();
  const absl::StatusOr<std::unique_ptr<Loop>> loop = Loop::Create();
  if (!loop.ok()) return loop.status();

  absl::Status outcome = absl::UnavailableError(
      "the server hung up: it has stopped, or this user is neither its own nor root");
  Channel channel(**loop);
  channel.stream().Connect(*address, [&](const absl::Status& connected) {
    if (!connected.ok()) {
      outcome = absl::UnavailableError(
          absl::StrCat("cannot reach the server: ", Printable(std::string(connected.message()))));
      return;
    }
    internal::AdminCall call;
    call.mutable_reload();
    channel.Send(call).IgnoreError();
    channel.Start<internal::AdminAnswer>(
        [&](const internal::AdminAnswer& answer) {
          outcome = {static_cast<absl::StatusCode>(answer.code()), Printable(answer.message())};
          channel.stream().Close();
        },
        [](const absl::Status&) {});
  });
  (*loop)->Run();
  return outcome;
}

}  // namespace gyre
