// A command's connection to its server, which outlasts the kernel at the other end. It belongs to
// one thread, and every call blocks.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tools/gyre/client/credentials.h"

namespace grpc {
class Channel;
class Status;
}  // namespace grpc

namespace gyre {

// The time on a clock that never steps.
absl::Time SteadyNow();

// For gRPC, which wants the system's clock.
std::chrono::system_clock::time_point DeadlineIn(absl::Duration timeout);

// Every way in which gRPC reports a broken connection becomes UNAVAILABLE.
absl::Status FromGrpc(const grpc::Status& status);

class Connection {
 public:
  using Attempt = std::function<absl::Status(const std::shared_ptr<grpc::Channel>&)>;

  // `address` is HOST:PORT. Both are checked, and put to use, at the first call.
  explicit Connection(std::string address,
                      ClientCredentials credentials = ClientCredentials::FromEnvironment())
      : address_(std::move(address)), credentials_(std::move(credentials)) {}

  // Runs `attempt` until it returns anything but UNAVAILABLE, on a new channel after each failure.
  // Gives up after 10 s without progress, or at once if there never was a server at the address
  // or the two disagree about TLS. An attempt that `waits` has no progress to show, so being held
  // for a while counts as some.
  absl::Status Retry(const Attempt& attempt, bool waits = false);

  // An attempt calls this when the server has done something for it.
  void NoteProgress() { failing_since_.reset(); }

  // Whether an attempt's channel had connected, so that its request may have arrived.
  bool connected() const { return connected_; }

 private:
  absl::Status Connect(absl::Duration timeout);

  std::string address_;
  ClientCredentials credentials_;
  std::optional<TlsTexts> texts_;
  std::shared_ptr<grpc::Channel> channel_;
  bool connected_ = false;
  bool ever_connected_ = false;
  std::optional<absl::Time> failing_since_;
};

}  // namespace gyre
