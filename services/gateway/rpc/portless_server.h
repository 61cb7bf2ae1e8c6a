// A gRPC server that listens on no port and is handed its connections. It has the health and
// reflection services besides those that it is given.
#pragma once

#include <memory>

#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "kernel/fd.h"
#include "services/gateway/rpc/guard.h"

namespace gyre::rpc {

// Once it has started, any thread may call it.
class PortlessServer {
 public:
  // Call it before making a ServerBuilder.
  static void Prepare();

  bool Start(grpc::ServerBuilder& builder, Guard& guard);

  void Serve(Fd connection);
  // What the health service says of the server, and of each of gyre's services.
  void SetServing(bool serving);

  grpc::Server& get() { return *server_; }

 private:
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace gyre::rpc
