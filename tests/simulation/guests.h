// The kernel's ends of the two kinds of stream. Each does what the gateway does for it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "services/gateway/workers/worker.h"
#include "services/protocol/wire.h"
#include "tests/simulation/stream.h"

namespace gyre::simulation {

class ClientGuest {
 public:
  using Then = std::function<void(const internal::Reply&)>;

  ClientGuest(Router& router, SendBack back, bool& aborted, SharedCaller caller)
      : requester_(router, router, [this, back = std::move(back), &aborted](const Answer& answer) {
          if (answer.aborted) return back([&aborted] { aborted = true; });
          back([then = thens_[answer.tag], head = answer.head()] { then(head); });
        }) {
    requester_.ActFor(std::move(caller));
  }

  void Ask(const internal::Request& request, Then then) {
    thens_.push_back(std::move(then));
    requester_.Send(thens_.size() - 1, request);
  }

 private:
  std::vector<Then> thens_;
  Requester requester_;
};

class WorkerGuest final : private Runnable {
 public:
  using Take = std::function<void(const v1::WorkResponse&)>;

  WorkerGuest(Broker& broker, SendBack back, Take take, bool& ended, const SharedCaller& caller)
      : back_(std::move(back)),
        take_(std::move(take)),
        ended_(ended),
        worker_(
            broker, [this, &broker] { broker.Soon(*this); }, caller) {}

  Worker& worker() { return worker_; }

 private:
  void Run() override {
    while (const std::optional<std::string> encoded = worker_.NextResponse()) {
      v1::WorkResponse batch;
      if (!Decode(*encoded, batch)) Violation("a response is malformed");
      back_([take = take_, batch] { take(batch); });
    }
    if (worker_.ending().has_value()) back_([&ended = ended_] { ended = true; });
  }

  const SendBack back_;
  const Take take_;
  bool& ended_;
  Worker worker_;
};

}  // namespace gyre::simulation
