// A client that has one request under way at a time, and sends it again after any break.
#pragma once

#include <optional>
#include <utility>

#include "tests/simulation/connection.h"
#include "tests/simulation/history.h"

namespace gyre::simulation {

class Workload {
 public:
  explicit Workload(Cluster& cluster) : cluster_(cluster), world_(cluster.world()) {}
  virtual ~Workload() = default;

  void Step() {
    if (connection_.Renew()) Send();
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

  void Send() {
    if (idle()) return;
    connection_.Ask(*request_, [this](const internal::Reply& reply) {
      request_.reset();
      std::exchange(then_, nullptr)(reply);
    });
  }

  std::optional<internal::Request> request_;
  ClientGuest::Then then_;
  ClientConnection connection_{cluster_};
};

// A handler.
inline Task<Result> AppendToState(Job& job) {
  job.SetState(std::string(job.state()).append(job.payload()));
  co_return "";
}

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
