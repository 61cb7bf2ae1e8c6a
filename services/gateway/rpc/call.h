// What the calls of all services but Admin have in common. Each is a part of the gateway or, for a
// worker, of the broker, and gRPC's completions come to it through that service's mailbox.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/server_context.h"
#include "gyre/v1/access.grpc.pb.h"
#include "gyre/v1/actors.grpc.pb.h"
#include "gyre/v1/flow.grpc.pb.h"
#include "gyre/v1/jobs.grpc.pb.h"
#include "gyre/v1/schedules.grpc.pb.h"
#include "gyre/v1/search.grpc.pb.h"
#include "gyre/v1/workers.grpc.pb.h"
#include "kernel/internal/list.h"
#include "services/gateway/budget/paced_requester.h"
#include "services/gateway/rpc/encoded_service.h"
#include "services/gateway/rpc/guard.h"
#include "services/gateway/rpc/movable_streams.h"
#include "services/gateway/workers/broker.h"
#include "services/protocol/limits.h"
#include "services/protocol/reports.h"
#include "services/protocol/requests.h"
#include "services/routing/router.h"

namespace gyre::rpc {

// How many calls of a method can begin between two turns of the loop.
inline constexpr int kListenersPerMethod = 32;
inline constexpr int kListenersPerRareMethod = 4;
inline constexpr int kListenersPerStream = 8;

class Call;

// The tag of every operation on gRPC's queue. It owns itself until it has run.
struct Operation final : Runnable {
  Operation(Service& service, absl::AnyInvocable<void(bool ok)> then)
      : service(service), then(std::move(then)) {}
  void Run() override { std::unique_ptr<Operation>(this)->then(ok); }

  Service& service;
  absl::AnyInvocable<void(bool ok)> then;
  bool ok = false;
};

// Wraps a generated service in each of these in turn.
template <typename Base, template <typename> typename... Methods>
struct WithMethods {
  using Type = Base;
};
template <typename Base, template <typename> typename First, template <typename> typename... Rest>
struct WithMethods<Base, First, Rest...> : WithMethods<First<Base>, Rest...> {};

// Streams are read as bytes: gRPC would report a batch that cannot be parsed as the stream's end.
using JobsService = WithMethods<v1::Jobs::Service, v1::Jobs::WithAsyncMethod_Submit,
                                v1::Jobs::WithRawMethod_SubmitStream, v1::Jobs::WithAsyncMethod_Get,
                                v1::Jobs::WithAsyncMethod_Wait, v1::Jobs::WithAsyncMethod_Cancel,
                                v1::Jobs::WithAsyncMethod_Retry, v1::Jobs::WithAsyncMethod_List,
                                v1::Jobs::WithAsyncMethod_Signal, v1::Jobs::WithAsyncMethod_History,
                                v1::Jobs::WithAsyncMethod_Tree, v1::Jobs::WithAsyncMethod_Rewind,
                                v1::Jobs::WithAsyncMethod_Why, v1::Jobs::WithAsyncMethod_Log>::Type;
using WorkersService = v1::Workers::WithRawMethod_Work<v1::Workers::Service>;

// What all calls of one server share. It outlives them.
struct GatewayService final : Service {
  GatewayService(Birth& birth, Router& router, Broker& broker, const Limits& limits,
                 const internal::Secrets& secrets)
      : Service(birth, ServiceId::kGateway),
        router(router),
        broker(broker),
        limits(limits),
        guard(std::make_shared<Guard>(secrets)) {}

  Router& router;
  Broker& broker;
  const Limits limits;
  const std::shared_ptr<Guard> guard;
  OutputBudget budget{loop()};
  EncodedService<JobsService> jobs;
  EncodedService<v1::Actors::AsyncService> actors;
  EncodedService<v1::Schedules::AsyncService> schedules;
  EncodedService<v1::Flow::AsyncService> flow;
  EncodedService<v1::Search::AsyncService> search;
  EncodedService<v1::Access::AsyncService> access;
  WorkersService workers;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  // Calls that have begun and not ended.
  internal::List<Call> active;
  MovableStreams movable;
  size_t begun = 0;
  // Also counts calls that wait to begin, or to be destroyed.
  size_t existing = 0;
  // Once it is false, no call takes the place of one that begins.
  bool listening = true;
};

// Owned by its operations in progress.
class Call : public PacedRequester,
             public internal::Link,
             public std::enable_shared_from_this<Call> {
 public:
  ~Call() override { --gateway_.existing; }

  // Waits for a client to make a call of type T, and then for the next.
  template <typename T>
  static void Listen(GatewayService& gateway) {
    static_cast<Call&>(*std::make_shared<T>(gateway)).Arm(&Listen<T>);
  }

  // Asks it to end as soon as it can without leaving the client in doubt.
  virtual void Drain() {}
  // Ends it, unless it has ended.
  virtual void End(const absl::Status& status) = 0;
  // Ends it if its token has been revoked, and returns whether it was.
  bool EndIfRevoked();

 protected:
  explicit Call(GatewayService& gateway) : Call(gateway, gateway) {}
  Call(GatewayService& gateway, Service& service);

  // A tag that keeps the call alive until `then` has run.
  void* Tag(absl::AnyInvocable<void(bool ok)> then);

  // Asks gRPC for the next call of this method.
  virtual void Request(void* tag) = 0;
  virtual void Begin() = 0;
  // It has finished, or its client has gone.
  virtual void OnOver() {}

  // Its client is too slow. It ends with this, after what is being written or else without it.
  virtual absl::Status TooSlow() const;
  virtual void CutOff(bool at_once);

  // What the client has yet to read. gRPC keeps a message until the client's window has taken it.
  OutputBudget::Queue& output() { return output_; }
  // Gives gRPC the first messages of the output, as one, without a copy. They stay until EndWrite.
  grpc::ByteBuffer BeginWrite(size_t count = 1);
  void EndWrite();
  void DropUnwritten() { output_.KeepFirst(writing_); }

  // Its client will carry on elsewhere if it ends.
  void MakeMovable() { movable_.emplace(gateway_.movable, context_.c_call()); }

  // From Begin on.
  const SharedCaller& caller() const { return caller_; }
  GatewayService& gateway() const { return gateway_; }
  grpc::ServerContext* context() { return &context_; }

 private:
  void Arm(void (*listen)(GatewayService&));

  GatewayService& gateway_;
  Service& service_;
  grpc::ServerContext context_;
  SharedCaller caller_;
  std::optional<MovableStreams::Member> movable_;
  bool over_ = false;
  OutputBudget::Queue output_;
  size_t writing_ = 0;  // Of its first messages.
};

// What a stream ends with if its client is to carry on with another.
inline absl::Status ResumeElsewhere(const char* reason) {
  return absl::UnavailableError(absl::StrCat(reason, "; resume on a new stream"));
}

inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.raw_code()), std::string(status.message())};
}

// Without a copy.
inline grpc::ByteBuffer ToBuffer(std::string encoded) {
  auto* owned = new std::string(std::move(encoded));
  const grpc::Slice bytes(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&bytes, 1};
}

// Empties `buffer`.
inline grpc::Slice Flatten(grpc::ByteBuffer& buffer) {
  grpc::Slice bytes;
  if (!buffer.TrySingleSlice(&bytes).ok()) buffer.DumpToSingleSlice(&bytes);
  buffer.Clear();
  return bytes;
}

inline std::string_view View(const grpc::Slice& bytes) {
  return {reinterpret_cast<const char*>(bytes.begin()), bytes.size()};
}

// For whatever is stored, or outlives its call. Unknown fields would escape every limit, and could
// nest so deeply that a record around them could not be decoded again.
inline void DropUnknownFields(google::protobuf::Message& message) {
  message.DiscardUnknownFields();
}

// Each starts to take calls of its methods.
void ListenForUnaryCalls(GatewayService& gateway);
void ListenForWorkflowCalls(GatewayService& gateway);
void ListenForFlowCalls(GatewayService& gateway);
void ListenForSearchCalls(GatewayService& gateway);
void ListenForAccessCalls(GatewayService& gateway);
void ListenForStreams(GatewayService& gateway);
void ListenForSubscriptions(GatewayService& gateway);

}  // namespace gyre::rpc
