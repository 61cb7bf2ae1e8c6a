// What a kernel knows of the coordinator's clock. A message arrives after it is sent, which bounds
// the difference between the two clocks from both sides. So a permit is used neither early nor
// late, however long it was on its way.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "gyre/internal/lending.pb.h"
#include "services/engine/flow/rate.h"

namespace gyre {

class CoordinatorClock {
 public:
  // For a dispatch that answers an exchange, or follows one.
  void Observe(const internal::Dispatch& dispatch, int64_t now_ns) {
    const int64_t least = dispatch.exchange_sent_ns() - dispatch.heard_ns() -
                          (now_ns - dispatch.exchange_sent_ns()) / kDriftsOneIn;
    const int64_t most = now_ns - dispatch.sent_ns();
    const int64_t drift = (now_ns - std::exchange(observed_ns_, now_ns)) / kDriftsOneIn;
    least_ = std::max(least_ - drift, least);
    most_ = std::min(most_ + drift, most);
    // Also if one of the clocks has stood still.
    if (samples_++ == 0 || least_ > most_) {
      least_ = least;
      most_ = most;
    }
    round_trip_ns_ = std::min(round_trip_ns_, most_ - least_);
    if (dispatch.made_ns() == 0) return;
    // One slow delivery says nothing of the next.
    const int64_t took_ns = now_ns - (dispatch.made_ns() + most_);
    lead_ns_ = std::min(took_ns, std::exchange(last_took_ns_, took_ns));
  }

  // By this kernel's clock, when a permit is certainly due, and until when it is certainly good.
  int64_t From(int64_t due_ns) const { return due_ns + most_; }
  int64_t Until(int64_t due_ns, int64_t life_ns = kLifeNs) const {
    // A coordinator that is always far away would otherwise leave no time between the two.
    const int64_t distance_ns = samples_ < kSamplesToTrust ? 0 : round_trip_ns_ - life_ns / 2;
    return due_ns + least_ + life_ns + std::max<int64_t>(distance_ns, 0);
  }
  // How long before they are due permits must be made, to be here in time.
  int64_t lead_ns() const { return std::max<int64_t>(lead_ns_ - kLifeNs / 4, 0); }

 private:
  static constexpr int64_t kDriftsOneIn = 10'000;
  static constexpr int64_t kSamplesToTrust = 16;
  static inline const int64_t kLifeNs = absl::ToInt64Nanoseconds(kPermitLife);

  // This clock less the coordinator's.
  int64_t least_ = 0;
  int64_t most_ = 0;
  int64_t observed_ns_ = 0;
  int64_t samples_ = 0;
  int64_t round_trip_ns_ = INT64_MAX;
  int64_t lead_ns_ = 0;
  int64_t last_took_ns_ = 0;
};

}  // namespace gyre
