// The engine's own requests to the owners of partitions.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "services/routing/router.h"

namespace gyre {

// A Router::Caller made of two callbacks, which must not destroy it.
class Inquiry final : public Router::Caller {
 public:
  // How long to wait, after an abort, before making a new one.
  static constexpr absl::Duration kAskAgainAfter = absl::Milliseconds(100);

  using ReplyCallback = absl::AnyInvocable<void(uint64_t tag, internal::Reply&, bool last)>;
  using AbortCallback = absl::AnyInvocable<void(const absl::Status&)>;

  Inquiry(Router& router, ReplyCallback on_reply, AbortCallback on_abort)
      : Caller(router), on_reply_(std::move(on_reply)), on_abort_(std::move(on_abort)) {}

  using Caller::Send;
  using Caller::SendTo;

 private:
  void OnReply(uint64_t tag, internal::Reply& reply, bool last) override {
    on_reply_(tag, reply, last);
  }
  void OnAbort(const absl::Status& reason) override { on_abort_(reason); }

  ReplyCallback on_reply_;
  AbortCallback on_abort_;
};

}  // namespace gyre
