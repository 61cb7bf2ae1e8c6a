// The Flow service, and Why.

#include <utility>

#include "services/gateway/rpc/unary_call.h"
#include "services/protocol/flow_requests.h"

namespace gyre::rpc {
namespace {

// `Method` says what to change with Put.
template <typename Method, typename Input, typename Output>
struct FlowChangeMethod : UnaryMethod<&GatewayService::flow, Input, Output> {
  static absl::StatusOr<internal::Request> Ask(const Input& in, const Limits&) {
    internal::FlowChange change;
    Method::Put(in, change);
    return RequestFor(std::move(change));
  }

 private:
  friend Method;
  FlowChangeMethod() = default;
};

struct SetLimit : FlowChangeMethod<SetLimit, v1::SetLimitRequest, v1::SetLimitResponse> {
  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_set_limit() = in.limit();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_limit() = reply.flow_changed().limit();
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct RemoveLimit
    : FlowChangeMethod<RemoveLimit, v1::RemoveLimitRequest, v1::RemoveLimitResponse> {
  static void Put(const In& in, internal::FlowChange& change) {
    change.set_remove_limit(in.name());
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct SetGroup : FlowChangeMethod<SetGroup, v1::SetGroupRequest, v1::SetGroupResponse> {
  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_set_group() = in.settings();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct SetKind : FlowChangeMethod<SetKind, v1::SetKindRequest, v1::SetKindResponse> {
  static void Put(const In& in, internal::FlowChange& change) { *change.mutable_set_kind() = in; }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_settings() = reply.flow_changed().kind();
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct Pause : FlowChangeMethod<Pause, v1::PauseRequest, v1::PauseResponse> {
  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_pause() = in.selection();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct Resume : FlowChangeMethod<Resume, v1::ResumeRequest, v1::ResumeResponse> {
  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_resume() = in.selection();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct ListFlow : UnaryMethod<&GatewayService::flow, v1::ListFlowRequest, v1::ListFlowResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    *request.mutable_list_flow() = std::move(in);
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_flow()); }
};

struct Why : UnaryMethod<&GatewayService::jobs, v1::WhyRequest, v1::WhyResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return WhyOf(in.id()); }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_why()); }
};

}  // namespace

void ListenForFlowCalls(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<SingleCall<SetLimit>>(gateway);
    Call::Listen<SingleCall<RemoveLimit>>(gateway);
    Call::Listen<SingleCall<SetGroup>>(gateway);
    Call::Listen<SingleCall<SetKind>>(gateway);
    Call::Listen<SingleCall<Pause>>(gateway);
    Call::Listen<SingleCall<Resume>>(gateway);
    Call::Listen<SingleCall<ListFlow>>(gateway);
    Call::Listen<SingleCall<Why>>(gateway);
  }
}

}  // namespace gyre::rpc
