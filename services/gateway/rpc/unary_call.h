// What the calls with one request and one answer have in common. Used on the loop's thread.
#pragma once

#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/gateway/rpc/call.h"
#include "services/protocol/reports.h"

namespace gyre::rpc {

// The base of a `Method` below. `Member` is the gRPC service that has it.
template <auto Member, typename Input, typename Output>
struct UnaryMethod {
  using In = Input;
  using Out = Output;
  static void Request(GatewayService& gateway, auto... rest) {
    (gateway.*Member).RequestUnary(rest...);
  }
};

template <typename Method>
class UnaryCall : public Call {
 public:
  explicit UnaryCall(GatewayService& gateway) : Call(gateway), responder_(context()) {}

  void End(const absl::Status& status) final {
    if (std::exchange(ended_, true)) return;
    Close();
    if (status.ok()) {
      if (output().empty()) output().Push(gateway().budget.Hold(out_.SerializeAsString()));
      // Unlike Clear, this gives the memory back.
      std::ignore = std::exchange(out_, {});
      return responder_.Finish(BeginWrite(), grpc::Status::OK, Tag([this](bool) { EndWrite(); }));
    }
    grpc::Status outcome = ToGrpc(status);
    if (!accepted_.empty()) {
      outcome = {outcome.error_code(),
                 absl::StrCat(outcome.error_message(), "; the job was accepted as ", accepted_)};
    }
    responder_.FinishWithError(outcome, Tag([](bool) {}));
  }

 protected:
  typename Method::In in_;
  typename Method::Out out_;
  std::string accepted_;  // The id of a submitted job that it waits for.

 private:
  void Request(void* tag) final {
    Method::Request(gateway(), context(), &in_, &responder_, gateway().queue.get(),
                    gateway().queue.get(), tag);
  }

  // Its status is behind its one message already.
  void CutOff(bool) final { Call::CutOff(/*at_once=*/true); }

  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_;
  bool ended_ = false;
};

// Is one request to the router. `Method` makes that with Ask, and reads its replies with Fill.
template <typename Method>
class SingleCall : public UnaryCall<Method> {
 public:
  using UnaryCall<Method>::UnaryCall;

 protected:
  void Begin() override {
    DropUnknownFields(this->in_);
    absl::StatusOr<internal::Request> request = Method::Ask(this->in_, this->gateway().limits);
    if (!request.ok()) return this->End(request.status());
    if (request->has_submit()) {
      const absl::Status within =
          Confine(ScopeOf(this->caller()), *request->mutable_submit()->mutable_job());
      if (!within.ok()) return this->End(within);
    }
    this->Send(0, *std::move(request));
  }

  void OnAnswer(Answer& answer) override {
    const absl::Status status = StatusOf(answer.head().report());
    if (!status.ok()) return this->End(status);
    if (answer.shared != nullptr) {
      if (answer.last) return EndWithShared(answer.shared);
      answer.reply.head = answer.head();
    }
    if (!answer.last) this->accepted_ = answer.head().report().job().id();
    Method::Fill(answer.reply.head, this->out_);
    if (answer.last) this->End(status);
  }

 private:
  void EndWithShared(const std::shared_ptr<const SharedReply>& reply) {
    // What an earlier reply has left in it is part of the answer.
    const std::string form = Method::Out::descriptor()->name() + this->out_.SerializeAsString();
    this->output().Push(Render(this->gateway().budget, *reply, form, [&] {
      internal::Reply copy = reply->get();
      Method::Fill(copy, this->out_);
      return this->out_.SerializeAsString();
    }));
    this->End(absl::OkStatus());
  }
};

}  // namespace gyre::rpc
