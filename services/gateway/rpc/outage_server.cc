#include "services/gateway/rpc/outage_server.h"

#include <chrono>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "grpcpp/generic/async_generic_service.h"
#include "services/common/signals_blocked.h"
#include "services/gateway/rpc/admin_service.h"
#include "services/gateway/rpc/call.h"
#include "services/gateway/rpc/guard.h"
#include "services/gateway/rpc/portless_server.h"

namespace gyre {
namespace rpc {
namespace {

// Then gRPC sends GOAWAY. Calls in progress, such as a reload, go on for as long as they need.
constexpr int kConnectionAgeMs = 1000;
// Silent clients must not use up the supervisor's descriptors.
constexpr int kHandshakeMs = 10'000;

// Ends a call as soon as it arrives. gRPC owns it.
class RefusedCall final : public grpc::ServerGenericBidiReactor {
 public:
  explicit RefusedCall(const absl::Status& status) { Finish(ToGrpc(status)); }
  void OnDone() override { delete this; }
};

// As a generic service, it gets the calls of every method that no other service has.
class GrpcOutageServer final : public OutageServer, private grpc::CallbackGenericService {
 public:
  GrpcOutageServer(const internal::Secrets& secrets, AdminRelay admin)
      : guard_(std::make_shared<Guard>(secrets)),
        admin_(*guard_, std::move(admin), [this](const auto&...) { return Unavailable(); }) {}

  ~GrpcOutageServer() override {
    if (started_) server_.get().Shutdown(std::chrono::system_clock::now());
  }

  bool Start() {
    const SignalsBlocked blocked;
    PortlessServer::Prepare();
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kConnectionAgeMs)
        .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs)
        .RegisterService(&admin_)
        .RegisterCallbackGenericService(this);
    started_ = server_.Start(builder, *guard_);
    return started_;
  }

  void Serve(Fd connection) override { server_.Serve(std::move(connection)); }

  void SetSecrets(const internal::Secrets& secrets) override { guard_->SetSecrets(secrets); }

  void SetCause(const std::string& cause) override {
    {
      const std::lock_guard lock(mutex_);
      // A watch of the health service would hear of every call, even one that changes nothing.
      if (std::exchange(cause_, cause).empty() == cause.empty()) return;
    }
    server_.SetServing(cause.empty());
  }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
    return new RefusedCall(Unavailable());
  }

  absl::Status Unavailable() const {
    const std::lock_guard lock(mutex_);
    return absl::UnavailableError(cause_.empty() ? "the server has just recovered; try again"
                                                 : cause_);
  }

  mutable std::mutex mutex_;
  std::string cause_;
  const std::shared_ptr<Guard> guard_;
  AdminService admin_;
  bool started_ = false;
  PortlessServer server_;
};

}  // namespace
}  // namespace rpc

absl::StatusOr<std::unique_ptr<OutageServer>> OutageServer::Start(const internal::Secrets& secrets,
                                                                  AdminRelay admin) {
  auto server = std::make_unique<rpc::GrpcOutageServer>(secrets, std::move(admin));
  if (!server->Start()) return absl::InternalError("the gRPC server did not start");
  return server;
}

}  // namespace gyre
