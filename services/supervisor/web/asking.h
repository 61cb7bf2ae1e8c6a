// One request to the router, whose replies a task awaits.
#pragma once

#include <deque>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "kernel/future.h"
#include "services/gateway/budget/paced_caller.h"
#include "services/protocol/reports.h"

namespace gyre {

using SharedAnswer = absl::StatusOr<std::shared_ptr<const SharedReply>>;

// Used on the router's loop. Destroying it withdraws the request.
class Asking final : private PacedCaller {
 public:
  // Without `large`, a large reply may be left unfetched: it is enough to know that there is one.
  Asking(Router& router, OutputBudget& budget, internal::Request request, bool large = true)
      : PacedCaller(router, budget), large_(large) {
    Send(0, request);
  }

  // The next reply, or the error that it holds. Keep awaiting it, or the replies pile up; and stop
  // after an error, or a reply without `more`.
  Task<SharedAnswer> Next() {
    if (replies_.empty()) {
      Future<absl::Status> arrived;
      wake_ = arrived.resolver();
      (co_await arrived).IgnoreError();
    }
    SharedAnswer reply = std::move(replies_.front());
    replies_.pop_front();
    co_return reply;
  }

 private:
  bool wants_large_replies() const override { return large_; }

  void OnAnswer(uint64_t tag, internal::Reply& reply, bool last) override {
    OnSharedReply(tag, std::make_shared<const SharedReply>(std::move(reply)), last);
  }

  void OnSharedReply(uint64_t, const std::shared_ptr<const SharedReply>& reply, bool) override {
    const absl::Status status = StatusOf(reply->get().report());
    if (!status.ok()) return OnAbort(status);
    replies_.emplace_back(reply);
    wake_(absl::OkStatus());
  }

  void OnAbort(const absl::Status& reason) override {
    replies_.emplace_back(reason);
    wake_(absl::OkStatus());
  }

  const bool large_;
  std::deque<SharedAnswer> replies_;
  Resolver<absl::Status> wake_;
};

}  // namespace gyre
