#include "services/blame/occupancy.h"

#include <algorithm>
#include <utility>

namespace gyre {

Occupancy::Place::Place(Occupancy& occupancy, uint32_t share)
    : occupancy_(occupancy), share_(share) {
  Enter();
}

Occupancy::Place::~Place() {
  if (!waiting_) Leave();
  if (occupancy_.isolated_ == this) occupancy_.EndIsolation();
}

void Occupancy::Place::SetShare(uint32_t share) {
  if (share == share_) return;
  if (!waiting_) Leave();
  share_ = share;
  if (!waiting_) Enter();
}

void Occupancy::Place::SetWaiting(bool waiting) {
  if (std::exchange(waiting_, waiting) == waiting) return;
  waiting ? Leave() : Enter();
  if (occupancy_.isolated_ != this) return;
  if (!waiting) return occupancy_.call_limit_.Stop();
  // A call that an earlier attempt made is answered at once, and then the job goes on alone.
  occupancy_.call_limit_.Start(occupancy_.first_patience_ / 5,
                               [&occupancy = occupancy_] { occupancy.EndIsolation(); });
}

void Occupancy::Place::Isolate(absl::Duration limit) {
  occupancy_.isolated_ = this;
  occupancy_.isolation_limit_.Start(limit, [&occupancy = occupancy_] { occupancy.EndIsolation(); });
}

void Occupancy::Place::Enter() {
  generation_ = occupancy_.generation_;
  ++occupancy_.running_;
  occupancy_.shares_ += share_;
  if (share_ != 0) ++occupancy_.suspects_;
}

void Occupancy::Place::Leave() {
  if (generation_ != occupancy_.generation_) --occupancy_.outlasting_;
  const bool empty = --occupancy_.running_ == 0;
  if (empty) occupancy_.patience_ = occupancy_.first_patience_;
  occupancy_.shares_ -= share_;
  if (share_ != 0) --occupancy_.suspects_;
  if (share_ != 0 || (empty && occupancy_.emptying())) occupancy_.on_change_();
}

Occupancy::Occupancy(Loop& loop, absl::Duration patience, Callback on_change)
    : first_patience_(patience),
      on_change_(std::move(on_change)),
      emptying_(loop),
      patience_(patience),
      isolation_limit_(loop),
      call_limit_(loop) {}

uint32_t Occupancy::shares_taken() const { return std::min<uint64_t>(shares_, kAllShares); }

void Occupancy::SetEmptying(bool wanted) {
  if (!wanted) return emptying_.Stop();
  if (!emptying() && may_empty()) emptying_.Start(patience_, [this] { GiveUpEmptying(); });
}

void Occupancy::GiveUpEmptying() {
  ++generation_;
  outlasting_ = running_;
  patience_ *= 2;
  on_change_();
}

void Occupancy::EndIsolation() {
  isolated_ = nullptr;
  isolation_limit_.Stop();
  call_limit_.Stop();
  on_change_();
}

}  // namespace gyre
