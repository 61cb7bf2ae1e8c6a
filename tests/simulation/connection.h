// How a process outside the cluster keeps in touch: by one stream after another, each to any
// kernel.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "tests/simulation/guests.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

// By when every copy of a request that has been answered has arrived.
inline constexpr int64_t kCopiesArriveNs = 500 * kMs;

template <typename Guest>
class Connection {
 public:
  // The guest has `ended` set, through `back`, when the kernel ends the stream.
  using Make = std::function<std::shared_ptr<Guest>(Kernel&, const SendBack& back, bool& ended)>;

  // A stream also breaks by chance, in one of `break_odds` steps.
  Connection(Cluster& cluster, Make make, int64_t break_odds)
      : cluster_(cluster), make_(std::move(make)), break_odds_(break_odds) {}

  // For each step. Returns true if there is a new stream, so all that is open must be sent again.
  bool Renew() {
    if (open() && stream_->kernel_lives() && !ended_ && !cluster_.world().Fault(break_odds_)) {
      return false;
    }
    Close();
    ended_ = false;
    Kernel* const kernel = cluster_.Any();
    if (kernel == nullptr) return false;
    stream_.emplace(cluster_, *kernel, [this](Kernel& host, const SendBack& back) {
      return make_(host, back, ended_);
    });
    return true;
  }

  bool open() const { return stream_.has_value(); }
  void Close() { stream_.reset(); }

  // It is lost unless a stream is open.
  void Send(std::function<void(Guest&)> work) {
    if (open()) stream_->Send(std::move(work));
  }

 private:
  Cluster& cluster_;
  const Make make_;
  const int64_t break_odds_;
  bool ended_ = false;
  std::optional<Stream<Guest>> stream_;
};

class ClientConnection : public Connection<ClientGuest> {
 public:
  explicit ClientConnection(Cluster& cluster, SharedCaller caller = nullptr,
                            int64_t break_odds = 400)
      : Connection(
            cluster,
            [caller = std::move(caller)](Kernel& host, const SendBack& back, bool& aborted) {
              return std::make_shared<ClientGuest>(host.router(), back, aborted, caller);
            },
            break_odds) {}

  // `then` gets every reply.
  void Follow(const internal::Request& request, ClientGuest::Then then) {
    Send([request, then = std::move(then)](ClientGuest& guest) { guest.Ask(request, then); });
  }
  // `then` gets only the last.
  void Ask(const internal::Request& request, ClientGuest::Then then) {
    Follow(request, [then = std::move(then)](const internal::Reply& reply) {
      if (!reply.more()) then(reply);
    });
  }
};

class WorkerConnection : private Connection<WorkerGuest> {
 public:
  WorkerConnection(Cluster& cluster, WorkerGuest::Take take, SharedCaller caller = nullptr)
      : Connection(
            cluster,
            [take = std::move(take), caller = std::move(caller)](Kernel& host, const SendBack& back,
                                                                 bool& ended) {
              return std::make_shared<WorkerGuest>(host.broker(), back, take, ended, caller);
            },
            /*break_odds=*/400),
        world_(cluster.world()) {}

  using Connection::Close;
  using Connection::Renew;

  // An empty batch goes only when a heartbeat is due.
  void Send(const v1::WorkRequest& batch) {
    if (world_.now_ns() < heartbeat_ns_ && batch.ByteSizeLong() == 0) return;
    heartbeat_ns_ = world_.now_ns() + 30 * kMs;
    Connection::Send([batch](WorkerGuest& guest) { guest.worker().Take(batch); });
  }

 private:
  const World& world_;
  int64_t heartbeat_ns_ = 0;
};

}  // namespace gyre::simulation
