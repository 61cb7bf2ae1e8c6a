// The Flow service, and Why.

#include <utility>

#include "services/gateway/rpc/unary_call.h"
#include "services/protocol/flow_requests.h"

namespace gyre::rpc {
namespace {

// `Method` says what to change with Put.
template <typename Method>
struct Changing {
  static void Request(Switchboard& board, auto... rest) { board.flow.RequestUnary(rest...); }

  static absl::StatusOr<internal::Request> Ask(const auto& in, const Limits&) {
    internal::FlowChange change;
    Method::Put(in, change);
    return RequestFor(std::move(change));
  }

 private:
  friend Method;
  Changing() = default;
};

struct SetLimit : Changing<SetLimit> {
  using In = v1::SetLimitRequest;
  using Out = v1::SetLimitResponse;

  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_set_limit() = in.limit();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_limit() = reply.flow_changed().limit();
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct RemoveLimit : Changing<RemoveLimit> {
  using In = v1::RemoveLimitRequest;
  using Out = v1::RemoveLimitResponse;

  static void Put(const In& in, internal::FlowChange& change) {
    change.set_remove_limit(in.name());
  }
  static void Fill(internal::Reply&, Out&) {}
};

struct SetGroup : Changing<SetGroup> {
  using In = v1::SetGroupRequest;
  using Out = v1::SetGroupResponse;

  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_set_group() = in.settings();
  }
  static void Fill(internal::Reply&, Out&) {}
};

struct SetKind : Changing<SetKind> {
  using In = v1::SetKindRequest;
  using Out = v1::SetKindResponse;

  static void Put(const In& in, internal::FlowChange& change) { *change.mutable_set_kind() = in; }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_settings() = reply.flow_changed().kind();
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct Pause : Changing<Pause> {
  using In = v1::PauseRequest;
  using Out = v1::PauseResponse;

  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_pause() = in.selection();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct Resume : Changing<Resume> {
  using In = v1::ResumeRequest;
  using Out = v1::ResumeResponse;

  static void Put(const In& in, internal::FlowChange& change) {
    *change.mutable_resume() = in.selection();
  }
  static void Fill(internal::Reply& reply, Out& out) {
    *out.mutable_warnings() = reply.flow_changed().warnings();
  }
};

struct ListFlow {
  using In = v1::ListFlowRequest;
  using Out = v1::ListFlowResponse;
  static void Request(Switchboard& board, auto... rest) { board.flow.RequestUnary(rest...); }

  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    *request.mutable_list_flow() = std::move(in);
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_flow()); }
};

struct Why {
  using In = v1::WhyRequest;
  using Out = v1::WhyResponse;
  static void Request(Switchboard& board, auto... rest) { board.jobs.RequestUnary(rest...); }

  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return WhyOf(in.id()); }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_why()); }
};

}  // namespace

void ListenForFlowCalls(Switchboard& board) {
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<SingleCall<SetLimit>>(board);
    Call::Listen<SingleCall<RemoveLimit>>(board);
    Call::Listen<SingleCall<SetGroup>>(board);
    Call::Listen<SingleCall<SetKind>>(board);
    Call::Listen<SingleCall<Pause>>(board);
    Call::Listen<SingleCall<Resume>>(board);
    Call::Listen<SingleCall<ListFlow>>(board);
    Call::Listen<SingleCall<Why>>(board);
  }
}

}  // namespace gyre::rpc
