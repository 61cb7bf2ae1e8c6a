#include "services/supervisor/port/front_door.h"

#include <string>
#include <utility>

#include "kernel/combinators.h"
#include "services/common/log.h"
#include "services/routing/preamble.h"

namespace gyre {

FrontDoor::FrontDoor(Loop& loop, HandOver hand_over)
    : listener_(loop), retry_(loop), hand_over_(std::move(hand_over)), sorting_(loop) {}

absl::Status FrontDoor::Listen(const Address& address) {
  const absl::Status listening = listener_.Listen(address);
  return listening.ok() ? Accept() : listening;
}

absl::Status FrontDoor::Accept() {
  return listener_.Start([this](absl::StatusOr<Fd> socket) {
    if (!socket.ok()) {
      return LogWarning("cannot accept gRPC connections for now",
                        {{"reason", std::string(socket.status().message())}});
    }
    if (hand_over_link_ == nullptr || sorting_.size() >= kMaxHeld) return Hold(*std::move(socket));
    sorting_.Start(Sort(*std::move(socket)));
  });
}

Task<> FrontDoor::Sort(Fd socket) {
  // Clients and links both speak first. Whatever does not is left to gRPC.
  const absl::StatusOr<uint64_t> incarnation =
      co_await WithTimeout(absl::Seconds(1), TakePreamble(socket.get()));
  if (incarnation.ok()) {
    hand_over_link_(*incarnation, std::move(socket));
  } else {
    Hold(std::move(socket));
  }
}

void FrontDoor::Hold(Fd socket) {
  held_.push_back({std::move(socket), listener_.loop().NowNs()});
  Flush();
}

void FrontDoor::Flush() {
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

void FrontDoor::Close() {
  listener_.Close();
  retry_.Stop();
  sorting_.Cancel();
  held_.clear();
  paused_ = false;
}

}  // namespace gyre
