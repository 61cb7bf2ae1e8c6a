// Signal, History, Tree and Rewind.

#include <optional>
#include <utility>

#include "services/gateway/rpc/unary_call.h"

namespace gyre::rpc {
namespace {

struct Signal : UnaryMethod<&GatewayService::jobs, v1::SignalRequest, v1::SignalResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits& limits) {
    return SignalOf(std::move(in), limits);
  }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_duplicate(reply.report().duplicate());
    out.set_allocated_job(reply.mutable_report()->release_job());
    out.mutable_job()->clear_result();
  }
};

struct History : UnaryMethod<&GatewayService::jobs, v1::HistoryRequest, v1::HistoryResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    return HistoryOf(in.id(), in.position());
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_history()); }
};

struct Tree : UnaryMethod<&GatewayService::jobs, v1::TreeRequest, v1::TreeResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return TreeOf(in.id()); }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_tree()); }
};

struct Rewind : UnaryMethod<&GatewayService::jobs, v1::RewindRequest, v1::RewindResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return RewindOf(in); }
  static void Fill(internal::Reply& reply, Out& out) {
    out.set_allocated_job(reply.mutable_report()->release_job());
  }
};

// If the signal names an actor, it first asks which job has that actor's turn.
class SignalCall final : public SingleCall<Signal> {
 public:
  using SingleCall::SingleCall;

 private:
  void Begin() override {
    DropUnknownFields(in_);
    absl::StatusOr<internal::Request> request = Signal::Ask(in_, gateway().limits);
    if (!request.ok()) return End(request.status());
    std::optional<internal::Request> head = HeadFor(request->signal());
    if (!head.has_value()) return Send(0, *std::move(request));
    unaddressed_ = *std::move(request);
    Send(0, *std::move(head));
  }

  void OnAnswer(Answer& answer) override {
    if (!answer.last) return;
    if (!unaddressed_.has_value() || answer.head().report().code() != 0) {
      return SingleCall::OnAnswer(answer);
    }
    AddressSignal(answer.head(), *unaddressed_->mutable_signal());
    Send(0, *std::move(unaddressed_));
    unaddressed_.reset();
  }

  std::optional<internal::Request> unaddressed_;
};

}  // namespace

void ListenForWorkflowCalls(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerMethod; ++i) Call::Listen<SignalCall>(gateway);
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<SingleCall<History>>(gateway);
    Call::Listen<SingleCall<Tree>>(gateway);
    Call::Listen<SingleCall<Rewind>>(gateway);
  }
}

}  // namespace gyre::rpc
