// When the permits of a rate fall due. It is the generic cell rate algorithm. Times are by the
// coordinator's clock.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"
#include "gyre/v1/flow.pb.h"
#include "services/protocol/times.h"

namespace gyre {

// A permit is void unless it is used this soon after it is due. That of a slow rate lasts longer.
inline constexpr absl::Duration kPermitLife = absl::Milliseconds(20);
inline constexpr absl::Duration kMaxPermitLife = absl::Seconds(1);

struct RateTerms {
  RateTerms() = default;
  // Permits are spaced a little wider than the rate, so that lateness cannot add up to an extra
  // start in any span of a second or more.
  explicit RateTerms(const v1::Limit& limit) : burst(std::max(limit.burst(), 1U)) {
    if (limit.rate().starts() == 0) return;
    interval =
        std::max(ToDuration(limit.rate().period()) / limit.rate().starts(), absl::Nanoseconds(1));
    const absl::Duration margin =
        std::min(kMaxPermitLife, interval * absl::FDivDuration(kPermitLife, absl::Seconds(1)));
    life = std::max(kPermitLife, margin);
    interval += margin;
    refill = interval * burst;
  }

  bool exists() const { return interval != absl::ZeroDuration(); }

  absl::Duration interval;
  int64_t burst = 1;
  absl::Duration life = kPermitLife;
  absl::Duration refill;  // Of the whole burst.
};

class RateMeter {
 public:
  explicit RateMeter(absl::Duration full_at) : full_at_(full_at) {}

  // When it will have its whole burst again.
  absl::Duration full_at() const { return full_at_; }
  absl::Duration Next(const RateTerms& terms) const {
    return full_at_ - terms.refill + terms.interval;
  }

  // `due` is no earlier than Next.
  void Take(const RateTerms& terms, absl::Duration due) {
    full_at_ = std::max(full_at_, due) + terms.interval;
    last_due_ = std::max(last_due_, due);
  }

  // Had they not been taken, whatever has built up since might have overflowed. That stays lost,
  // but no moment's worth is lost twice.
  void Refund(const RateTerms& terms, int64_t permits, absl::Duration first_due,
              absl::Duration now) {
    const absl::Duration end = std::max(now, last_due_);
    const bool overlaps = first_due <= lost_until_;
    const absl::Duration lost =
        overlaps ? end - lost_until_ + std::max(lost_from_ - first_due, absl::ZeroDuration())
                 : end - first_due;
    if (lost >= terms.interval * permits) return;
    full_at_ -= terms.interval * permits - lost;
    lost_from_ = overlaps ? std::min(lost_from_, first_due) : first_due;
    lost_until_ = end;
  }

  // For when the terms have changed, or the clock.
  void FillBy(absl::Duration time) { full_at_ = std::min(full_at_, time); }

 private:
  absl::Duration full_at_;
  absl::Duration last_due_ = -absl::InfiniteDuration();
  // The latest span whose build-up has been taken for lost.
  absl::Duration lost_from_ = -absl::InfiniteDuration();
  absl::Duration lost_until_ = -absl::InfiniteDuration();
};

}  // namespace gyre
