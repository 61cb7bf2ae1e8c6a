// Times as jobs' records have them: microseconds, since 1970 for a point in time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace gyre {

// Cut to between 0 and about 9,000 years, so that no sum of a few overflows.
inline uint64_t Micros(absl::Duration duration) {
  return std::clamp<int64_t>(absl::ToInt64Microseconds(duration), 0, int64_t{1} << 58);
}

// For a Duration or a Timestamp.
template <typename Message>
absl::Duration ToDuration(const Message& time) {
  return absl::Seconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

// For a Duration or a Timestamp, cut as by Micros.
template <typename Message>
uint64_t MicrosOf(const Message& time) {
  return Micros(ToDuration(time));
}

inline void SetDuration(google::protobuf::Duration& message, absl::Duration duration) {
  message.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  message.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration % absl::Seconds(1))));
}

inline void SetTime(google::protobuf::Timestamp& time, uint64_t micros) {
  time.set_seconds(static_cast<int64_t>(micros / 1'000'000));
  time.set_nanos(static_cast<int32_t>(micros % 1'000'000 * 1000));
}

}  // namespace gyre
