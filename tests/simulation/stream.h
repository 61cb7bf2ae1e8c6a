// A stream between a process outside the cluster and one kernel, which may break at any time.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "tests/simulation/cluster.h"

namespace gyre::simulation {

// Runs work in the outside process.
using SendBack = std::function<void(Callback)>;

// `Guest` is the stream's end in the kernel, and lives there. Destroying this breaks the stream:
// what is on its way to the kernel still arrives, and what is on its way back does not.
template <typename Guest>
class Stream {
 public:
  // `make` is called on the kernel's loop.
  Stream(Cluster& cluster, Kernel& kernel,
         std::function<std::shared_ptr<Guest>(Kernel&, const SendBack&)> make)
      : cluster_(cluster), id_(kernel.id()), kernel_(kernel), inbox_(kernel.inbox()) {
    const SendBack back = [&world = cluster.world(), state = state_](Callback work) {
      state->back.Send(world, [state, work = std::move(work)]() mutable {
        if (state->open) work();
      });
    };
    Post([make = std::move(make), back](Kernel& host, const void* key) {
      host.guests()[key] = make(host, back);
    });
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    state_->open = false;
    Post([](Kernel& host, const void* key) { host.guests().erase(key); });
  }

  bool kernel_lives() const { return cluster_.Find(id_) != nullptr; }

  void Send(std::function<void(Guest&)> work) {
    Post([work = std::move(work)](Kernel& host, const void* key) {
      work(*static_cast<Guest*>(host.guests().at(key).get()));
    });
  }

 private:
  struct State {
    bool open = true;
    Pipe back;
  };

  void Post(std::function<void(Kernel&, const void*)> work) {
    Kernel::Post(
        cluster_.world(), forth_, inbox_,
        [&kernel = kernel_, state = state_, work = std::move(work)] { work(kernel, state.get()); });
  }

  Cluster& cluster_;
  const uint64_t id_;
  Kernel& kernel_;
  const std::shared_ptr<Inbox> inbox_;
  const std::shared_ptr<State> state_ = std::make_shared<State>();
  Pipe forth_;
};

}  // namespace gyre::simulation
