// The gRPC server of a node whose kernels cannot serve. It runs in the supervisor, checks callers
// as a kernel does, answers the Admin and health services, and refuses the rest with the cause.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "kernel/fd.h"
#include "services/gateway/rpc/admin_relay.h"

namespace gyre {

// Used on one thread. Destroying it ends every call and connection.
class OutageServer {
 public:
  static absl::StatusOr<std::unique_ptr<OutageServer>> Start(const internal::Secrets& secrets,
                                                             AdminRelay admin);
  virtual ~OutageServer() = default;

  // The client is soon told to connect again, which is how it gets back to a kernel.
  virtual void Serve(Fd connection) = 0;

  virtual void SetSecrets(const internal::Secrets& secrets) = 0;
  // Why the node is not ready. Empty once it is.
  virtual void SetCause(const std::string& cause) = 0;
};

}  // namespace gyre
