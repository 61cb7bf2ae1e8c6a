#include "tools/gyre/work/script_listener.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "services/common/log.h"

namespace gyre {

absl::Status ScriptListener::Start(Callback on_connection) {
  // A file in TMPDIR could have too long a path for a socket.
  const absl::StatusOr<Address> address = Address::Unix(
      absl::StrCat("@gyre-work.", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen()))));
  if (!address.ok()) return address.status();
  if (absl::Status listening = listener_.Listen(*address); !listening.ok()) return listening;
  return listener_.Start([on_connection = std::move(on_connection)](absl::StatusOr<Fd> accepted) {
    if (!accepted.ok()) {
      return LogWarning("cannot take a command's connection yet",
                        {{"reason", std::string(accepted.status().message())}});
    }
    ucred peer{};
    socklen_t size = sizeof(peer);
    // The id is 0 for a process outside this one's PID namespace.
    if (getsockopt(accepted->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        peer.uid != geteuid() || peer.pid <= 0) {
      return;
    }
    if (const pid_t session = getsid(peer.pid); session > 0) {
      on_connection(*std::move(accepted), peer.pid, session);
    }
  });
}

}  // namespace gyre
