// The gRPC port. The supervisor holds it, so it stays open whatever happens to the kernels.
#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "kernel/io/listener.h"
#include "kernel/task_scope.h"
#include "kernel/timer.h"

namespace gyre {

// Used on its loop's thread.
class GrpcPort {
 public:
  // While no kernel takes connections, this many are held; more wait in the OS's backlog.
  static constexpr size_t kMaxHeld = 512;
  // Then a held connection is overdue. gyre's clients give up after 10 s, and should hear why.
  static constexpr int64_t kMaxHoldNs = 8'000'000'000;

  // Returns whether somebody took a copy of the socket. If not, one that is overdue is closed.
  using HandOver = absl::AnyInvocable<bool(const Fd& socket, bool overdue)>;

  GrpcPort(Loop& loop, HandOver hand_over);

  // From now on, connections that open as a link from another node go to `hand_over_link`.
  void ExpectLinks(absl::AnyInvocable<void(uint64_t incarnation, Fd)> hand_over_link) {
    hand_over_link_ = std::move(hand_over_link);
  }

  absl::Status Listen(const Address& address);
  const Address& address() const { return listener_.address(); }

  // Offers the held connections again.
  void Flush();
  void Close();

 private:
  struct Held {
    Fd socket;
    int64_t since_ns;
  };

  absl::Status Accept();
  Task<> Classify(Fd socket);
  void Hold(Fd socket);

  Listener listener_;
  Timer retry_;
  HandOver hand_over_;
  absl::AnyInvocable<void(uint64_t, Fd)> hand_over_link_;
  std::deque<Held> held_;
  bool paused_ = false;
  TaskScope classifying_;
};

}  // namespace gyre
