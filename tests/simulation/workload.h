// A client that has one request under way at a time, and sends it again after any break.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "tests/simulation/guests.h"
#include "tests/simulation/history.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

// By when every copy of a request that has been answered has arrived.
inline constexpr int64_t kCopiesArriveNs = 500 * kMs;

class Workload {
 public:
  explicit Workload(Cluster& cluster) : cluster_(cluster), world_(cluster.world()) {}
  virtual ~Workload() = default;

  void Step() {
    if (!stream_.has_value() || !stream_->kernel_lives() || aborted_ || world_.Fault(400)) {
      Connect();
    }
    if (idle()) Act();
  }
  // Once the world is calm: whether it has nothing more to ask.
  virtual bool done() const { return idle(); }

  // Called at the end, when nothing is left but what was on disk.
  virtual void Check(const History::Ask& ask) = 0;

 protected:
  bool idle() const { return !request_.has_value(); }
  // `then` gets the last reply, and may ask again.
  void Ask(internal::Request request, ClientGuest::Then then) {
    request_ = std::move(request);
    then_ = std::move(then);
    Send();
  }

  Cluster& cluster_;
  World& world_;

 private:
  // It may ask something.
  virtual void Act() = 0;

  void Connect() {
    stream_.reset();
    aborted_ = false;
    Kernel* const kernel = cluster_.Any();
    if (kernel == nullptr) return;
    stream_.emplace(cluster_, *kernel, [this](Kernel& host, const SendBack& back) {
      return std::make_shared<ClientGuest>(host.router(), back, aborted_);
    });
    Send();
  }

  void Send() {
    if (!stream_.has_value() || !request_.has_value()) return;
    const auto take = [this](const internal::Reply& reply) {
      if (reply.more()) return;
      request_.reset();
      std::exchange(then_, nullptr)(reply);
    };
    stream_->Send([request = *request_, take](ClientGuest& guest) { guest.Ask(request, take); });
  }

  std::optional<internal::Request> request_;
  ClientGuest::Then then_;
  bool aborted_ = false;
  std::optional<Stream<ClientGuest>> stream_;
};

inline void RequireOk(const internal::Reply& reply, const char* asked) {
  if (reply.report().code() != 0)
    Violation(absl::StrCat(asked, " got: ", reply.report().message()));
}

// Asks until the reply is as wanted, for a few seconds, and returns the last.
template <typename Wanted>
internal::Reply Poll(const History::Ask& ask, const internal::Request& request, Wanted wanted) {
  internal::Reply reply = ask(request);
  for (int tries = 0; tries < 5000 && !wanted(reply); ++tries) reply = ask(request);
  return reply;
}

}  // namespace gyre::simulation
