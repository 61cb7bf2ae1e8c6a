#include "services/gateway/rpc/portless_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <atomic>
#include <cstdint>

#include "absl/strings/match.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "kernel/clock.h"
#include "services/common/log.h"

namespace gyre::rpc {
namespace {

constexpr int kMinPingIntervalMs = 5000;
constexpr absl::Duration kLogHandshakesEvery = absl::Seconds(10);

void LogGrpcError(gpr_log_func_args* entry) {
  // gRPC's traces, which variables in the environment turn on, would show callers' tokens.
  if (entry->severity != GPR_LOG_SEVERITY_ERROR) return;
  // Anyone who can reach the port could fill the log with these.
  if (absl::StartsWith(entry->message, "Handshake failed")) {
    static std::atomic<int64_t> next_ns = 0;
    if (MonotonicNs() < next_ns) return;
    next_ns = DeadlineNs(MonotonicNs(), kLogHandshakesEvery);
  }
  LogWarning("gRPC reports", {{"text", entry->message}});
}

}  // namespace

void PortlessServer::Prepare() {
  gpr_set_log_function(LogGrpcError);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

bool PortlessServer::Start(grpc::ServerBuilder& builder, Guard& guard) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1)
      .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                          kMinPingIntervalMs);
  acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      guard.NewCredentials());
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) return false;
  for (const char* service :
       {"gyre.v1.Jobs", "gyre.v1.Actors", "gyre.v1.Schedules", "gyre.v1.Flow", "gyre.v1.Search",
        "gyre.v1.Access", "gyre.v1.Workers", "gyre.v1.Admin"}) {
    server_->GetHealthCheckService()->SetServingStatus(service, true);
  }
  return true;
}

void PortlessServer::Serve(Fd connection) {
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  parameters.fd = connection.Release();
  acceptor_->HandleNewConnection(&parameters);
}

void PortlessServer::SetServing(bool serving) {
  server_->GetHealthCheckService()->SetServingStatus(serving);
}

}  // namespace gyre::rpc
