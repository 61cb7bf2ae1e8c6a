// The service that clients reach: a kernel's gRPC server. It listens on no port: the supervisor
// hands it connections.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "kernel/fd.h"
#include "kernel/task.h"
#include "services/gateway/rpc/admin_relay.h"
#include "services/gateway/workers/broker.h"
#include "services/protocol/limits.h"
#include "services/routing/router.h"

namespace gyre {

// Copies the store to a folder and returns the copy's size, unless `cancelled` turns true first. It
// is called on gRPC's threads.
using BackupMaker = std::function<absl::StatusOr<uint64_t>(const std::string& folder,
                                                           const std::function<bool()>& cancelled)>;

// Used on the loop's thread, but where it says otherwise. Stop must have finished before it is
// destroyed.
class Gateway {
 public:
  static absl::StatusOr<std::unique_ptr<Gateway>> Start(Router& router, Broker& broker,
                                                        const Limits& limits,
                                                        const internal::Secrets& secrets,
                                                        AdminRelay admin, BackupMaker backup);
  virtual ~Gateway() = default;

  // Takes a client's connection. Any thread may call it.
  virtual void Serve(Fd connection) = 0;

  // What the health service is to report. Any thread may call it.
  virtual void SetNodeReady(bool ready) = 0;

  // Calls whose token is no longer among them end. Any thread may call it.
  virtual void SetSecrets(const internal::Secrets& secrets) = 0;

  // For a loop that is blocked: has clients make their new calls elsewhere, and ends the streams
  // that can go on elsewhere. Any thread but gRPC's may call it.
  virtual void MoveClients() = 0;

  // Has clients make their new calls elsewhere, ends streams, gives other calls `grace` to finish,
  // and closes every connection.
  virtual Task<> Stop(absl::Duration grace) = 0;
};

}  // namespace gyre
