// What a node's supervisor and its kernels must agree on.
#pragma once

#include <cstdint>

#include "absl/time/time.h"

namespace gyre {

// A node's id is the top half of its incarnations, and of its slots' ids.
constexpr uint32_t NodeOf(uint64_t incarnation) { return incarnation >> 32; }

// A node whose lease has ended answers nothing. But if it was the database that was slow, nobody
// has taken over, and a late renewal lets it go on. It gives up its kernels this long after the
// end.
inline constexpr absl::Duration kRenewalGrace = absl::Seconds(3);

}  // namespace gyre
