#include "services/supervisor/port/grpc_port.h"

#include <string>
#include <utility>

#include "kernel/combinators.h"
#include "services/common/log.h"
#include "services/routing/preamble.h"

namespace gyre {

GrpcPort::GrpcPort(Loop& loop, HandOver hand_over)
    : listener_(loop), retry_(loop), hand_over_(std::move(hand_over)), classifying_(loop) {}

absl::Status GrpcPort::Listen(const Address& address) {
  const absl::Status listening = listener_.Listen(address);
  return listening.ok() ? Accept() : listening;
}

absl::Status GrpcPort::Accept() {
  return listener_.Start([this](absl::StatusOr<Fd> socket) {
    if (!socket.ok()) {
      return LogWarning("cannot accept gRPC connections for now",
                        {{"reason", std::string(socket.status().message())}});
    }
    if (hand_over_link_ == nullptr || classifying_.size() >= kMaxHeld)
      return Hold(*std::move(socket));
    classifying_.Start(Classify(*std::move(socket)));
  });
}

Task<> GrpcPort::Classify(Fd socket) {
  // Clients and links both speak first. Whatever does not is left to gRPC.
  const absl::StatusOr<uint64_t> incarnation =
      co_await WithTimeout(absl::Seconds(1), TakePreamble(socket.get()));
  if (incarnation.ok()) {
    hand_over_link_(*incarnation, std::move(socket));
  } else {
    Hold(std::move(socket));
  }
}

void GrpcPort::Hold(Fd socket) {
  held_.push_back({std::move(socket), listener_.loop().NowNs()});
  Flush();
}

void GrpcPort::Flush() {
  const int64_t now_ns = listener_.loop().NowNs();
  while (!held_.empty()) {
    const bool overdue = now_ns - held_.front().since_ns >= kMaxHoldNs;
    if (!hand_over_(held_.front().socket, overdue) && !overdue) break;
    held_.pop_front();
  }
  if (!held_.empty() && !retry_.active()) {
    retry_.Start(absl::Milliseconds(100), [this] { Flush(); });
  }
  const bool full = held_.size() >= kMaxHeld;
  if (full && !paused_) listener_.Stop();
  if (!full && paused_) Accept().IgnoreError();
  paused_ = full;
}

void GrpcPort::Close() {
  listener_.Close();
  retry_.Stop();
  classifying_.Cancel();
  held_.clear();
  paused_ = false;
}

}  // namespace gyre
