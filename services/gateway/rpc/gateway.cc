#include "services/gateway/rpc/gateway.h"

#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <utility>

#include "grpcpp/alarm.h"
#include "grpcpp/grpcpp.h"
#include "kernel/clock.h"
#include "kernel/sleep.h"
#include "services/gateway/rpc/admin_service.h"
#include "services/gateway/rpc/call.h"
#include "services/gateway/rpc/portless_server.h"

// gRPC's public API sends GOAWAY only from Shutdown, which also cancels the calls that are already
// on their way. The library exports this, without a header; a version that lacks it fails to link.
namespace grpc_core {
class Server {
 public:
  void SendGoaways();
};
}  // namespace grpc_core

namespace gyre {
namespace rpc {
namespace {

// A batch may hold this much besides one payload of the largest size.
constexpr size_t kBatchBytes = size_t{16} << 20;
constexpr int kMaxCallsPerConnection = 16'384;

constexpr absl::Duration kPollEvery = absl::Milliseconds(10);
// With no call for this long, clients are taken to have seen the GOAWAY.
constexpr int64_t kQuietNs = 100'000'000;

class GrpcGateway final : public Gateway {
 public:
  GrpcGateway(Router& router, Broker& broker, const Limits& limits,
              const internal::Secrets& secrets, AdminRelay admin, BackupMaker backup)
      : service_(router.host(), router, broker, limits, secrets),
        admin_(*service_->guard, std::move(admin), std::move(backup)) {}

  bool Start() {
    service_->budget.AllowFor(service_->limits.max_payload_bytes);
    PortlessServer::Prepare();
    grpc::ServerBuilder builder;
    builder
        .SetMaxReceiveMessageSize(
            static_cast<int>(service_->limits.max_payload_bytes + kBatchBytes))
        .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection)
        .RegisterService(&service_->jobs)
        .RegisterService(&service_->actors)
        .RegisterService(&service_->schedules)
        .RegisterService(&service_->flow)
        .RegisterService(&service_->search)
        .RegisterService(&service_->access)
        .RegisterService(&service_->workers)
        .RegisterService(&admin_);
    service_->queue = builder.AddCompletionQueue();
    if (!server_.Start(builder, *service_->guard)) return false;
    ListenForUnaryCalls(*service_);
    ListenForWorkflowCalls(*service_);
    ListenForFlowCalls(*service_);
    ListenForSearchCalls(*service_);
    ListenForAccessCalls(*service_);
    ListenForStreams(*service_);
    ListenForSubscriptions(*service_);
    poller_ = std::thread([this] { Poll(); });
    return true;
  }

  void Serve(Fd connection) override { server_.Serve(std::move(connection)); }

  void SetNodeReady(bool ready) override { server_.SetServing(ready); }

  void SetSecrets(const internal::Secrets& secrets) override {
    service_->guard->SetSecrets(secrets);
    inbox_->Post([this] { ForEachCall([](Call& call) { call.EndIfRevoked(); }); });
  }

  void MoveClients() override {
    const auto sent = std::make_shared<std::promise<void>>();
    grpc::Alarm alarm;
    SendGoaways(alarm, [sent] { sent->set_value(); });
    sent->get_future().wait();
    service_->movable.EndAll("the kernel's loop is blocked; resume on a new stream");
  }

  Task<> Stop(absl::Duration grace) override {
    co_await Drain(grace);
    service_->listening = false;
    while (!service_->active.empty()) {
      service_->active.PopFront().End(absl::UnavailableError("the kernel is stopping"));
    }
    // Shutdown blocks until every call has been destroyed, which takes turns of the loop.
    std::atomic<bool> shut_down = false;
    std::thread closer([&] {
      server_.get().Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
      shut_down = true;
    });
    while (!shut_down || service_->existing > 0) co_await Sleep(absl::Milliseconds(1));
    closer.join();
    service_->queue->Shutdown();
    poller_.join();
  }

 private:
  // gRPC's callback API would spare this thread, but in version 1.51 it can sleep for 100 ms.
  void Poll() const {
    pthread_setname_np(pthread_self(), "gyre-grpc");
    void* tag = nullptr;
    bool ok = false;
    while (service_->queue->Next(&tag, &ok)) {
      std::unique_ptr<Operation> operation(static_cast<Operation*>(tag));
      operation->ok = ok;
      inbox_->Post([operation = std::move(operation)]() mutable {
        Service& service = operation->service;
        service.Soon(*operation.release());
      });
    }
  }

  // It needs a context that only gRPC's own threads have, and an alarm's callback runs on one.
  void SendGoaways(grpc::Alarm& alarm, std::function<void()> then) {
    alarm.Set(gpr_inf_past(GPR_CLOCK_MONOTONIC), [this, then = std::move(then)](bool) {
      reinterpret_cast<grpc_core::Server*>(server_.get().c_server())->SendGoaways();
      then();
    });
  }

  Task<> SendGoaways() {
    std::atomic<bool> sent = false;
    grpc::Alarm alarm;
    SendGoaways(alarm, [&sent] { sent = true; });
    while (!sent) co_await Sleep(absl::Milliseconds(1));
  }

  // `visit` may take calls off the list.
  void ForEachCall(void (*visit)(Call&)) {
    internal::List<Call> calls;
    calls.Append(service_->active);
    while (!calls.empty()) {
      Call& call = calls.PopFront();
      service_->active.PushBack(call);
      visit(call);
    }
  }

  Task<> Drain(absl::Duration grace) {
    Loop& loop = service_->loop();
    const int64_t deadline_ns = DeadlineNs(loop.NowNs(), grace);
    int64_t quiet_since_ns = loop.NowNs();
    for (size_t begun = service_->begun;
         loop.NowNs() < deadline_ns && loop.NowNs() - quiet_since_ns < kQuietNs;) {
      // Again and again, for connections that were still shaking hands.
      co_await SendGoaways();
      ForEachCall([](Call& call) { call.Drain(); });
      co_await Sleep(kPollEvery);
      const bool any_began = std::exchange(begun, service_->begun) != service_->begun;
      if (any_began || !service_->active.empty() || !service_->broker.idle() ||
          admin_.calls_in_progress() > 0) {
        quiet_since_ns = loop.NowNs();
      }
    }
  }

  const Spawned<GatewayService> service_;
  const std::shared_ptr<Inbox> inbox_ = service_->loop().inbox();
  AdminService admin_;
  PortlessServer server_;
  std::thread poller_;
};

}  // namespace
}  // namespace rpc

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Start(Router& router, Broker& broker,
                                                        const Limits& limits,
                                                        const internal::Secrets& secrets,
                                                        AdminRelay admin, BackupMaker backup) {
  auto gateway = std::make_unique<rpc::GrpcGateway>(router, broker, limits, secrets,
                                                    std::move(admin), std::move(backup));
  if (!gateway->Start()) return absl::InternalError("the gRPC server did not start");
  return gateway;
}

}  // namespace gyre
