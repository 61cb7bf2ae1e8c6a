// The streams whose clients open another and carry on if theirs ends: workers, and senders that
// mark their resends. They can be ended while the loop is blocked, so any thread may use this.
#pragma once

#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "grpc/grpc.h"

namespace gyre::rpc {

class MovableStreams {
 public:
  // A stream is among them for as long as this lives, which the call must outlast.
  class Member {
   public:
    Member(MovableStreams& streams, grpc_call* call) : streams_(streams), call_(call) {
      const std::lock_guard lock(streams_.mutex_);
      streams_.calls_.insert(call_);
    }
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() {
      const std::lock_guard lock(streams_.mutex_);
      streams_.calls_.erase(call_);
    }

   private:
    MovableStreams& streams_;
    grpc_call* const call_;
  };

  void EndAll(const char* reason) {
    const std::lock_guard lock(mutex_);
    for (grpc_call* call : calls_) {
      grpc_call_cancel_with_status(call, GRPC_STATUS_UNAVAILABLE, reason, nullptr);
    }
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_set<grpc_call*> calls_;
};

}  // namespace gyre::rpc
