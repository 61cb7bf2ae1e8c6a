// How operations describe themselves, to be matched or recorded.
#pragma once

#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "gyre/v1/workers.pb.h"
#include "services/protocol/times.h"
#include "services/replay/point.h"
#include "services/sdk/workflow.h"

namespace gyre::replay {

inline Point PointFor(v1::EntryType type, std::string_view name, const EntryOptions& options) {
  return {.verb = TypeName(type),
          .name = std::string(name),
          .was = std::string(options.was),
          .exempt = options.added};
}

// It has a timer unless `delay` is infinite.
inline v1::NewEntry NewEntryOf(v1::EntryType type,
                               absl::Duration delay = absl::InfiniteDuration()) {
  v1::NewEntry entry;
  entry.set_type(type);
  if (delay != absl::InfiniteDuration()) {
    SetDuration(*entry.mutable_delay(), absl::Microseconds(Micros(delay)));
  }
  return entry;
}

}  // namespace gyre::replay
