// A router's caller for one request, or for a few that may be withdrawn, or fail, together.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "kernel/loop.h"
#include "services/protocol/reports.h"
#include "services/routing/router.h"

namespace gyre {

// Used on the loop's thread. Destroying it withdraws its requests.
class Errand final : private Router::Caller, private Runnable {
 public:
  // A reply's number is its request's tag. Never called inside Send. It may destroy the errand, and
  // its own captures with it. If the router gives up, the last reply has UNAVAILABLE and the errand
  // is of no further use.
  using OnReplied = absl::AnyInvocable<void(internal::Reply& reply, bool last)>;

  Errand(Loop& loop, Router& router, OnReplied on_replied)
      : Caller(router), loop_(loop), on_replied_(std::move(on_replied)) {}

  void Send(const internal::Request& request, uint64_t tag = 0) { Caller::Send(tag, request); }
  void SendTo(uint64_t member, const internal::Request& request) {
    Caller::SendTo(member, 0, request);
  }

 private:
  void OnReply(uint64_t tag, internal::Reply& reply, bool last) override {
    reply.set_number(tag);
    on_replied_(reply, last);
  }

  void OnAbort(const absl::Status& reason) override {
    aborted_ = reason;
    loop_.QueuePending(*this);
  }

  void Run() override {
    internal::Reply reply = ErrorReply(0, aborted_);
    on_replied_(reply, /*last=*/true);
  }

  Loop& loop_;
  OnReplied on_replied_;
  absl::Status aborted_;
};

inline bool IsUnavailable(const v1::Report& report) {
  return report.code() == static_cast<int>(absl::StatusCode::kUnavailable);
}

}  // namespace gyre
