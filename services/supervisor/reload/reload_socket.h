// Both ends of --reload-socket: a Unix socket on which the server's own user can ask for a reload
// and learn its outcome. A signal has no answer, and gRPC needs credentials that a service manager
// does not have.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "kernel/fd.h"
#include "kernel/io/listener.h"
#include "services/protocol/channel.h"

namespace gyre {

// Used on its loop's thread. The loop must not run again once it has been destroyed.
class ReloadSocket {
 public:
  using Done = absl::AnyInvocable<void(const absl::Status&)>;

  ReloadSocket(Loop& loop, absl::AnyInvocable<void(Done)> reload);

  // Takes the place of a socket that a killed server left behind, and of nothing else.
  absl::Status Listen(const std::string& path);

 private:
  void Adopt(Fd socket);

  absl::AnyInvocable<void(Done)> reload_;
  Listener listener_;
  std::map<uint64_t, Channel> clients_;
  uint64_t next_client_ = 0;
};

// Blocks until the server that listens at `path` has reloaded, or has failed to.
absl::Status ReloadThroughSocket(const std::string& path);

}  // namespace gyre
