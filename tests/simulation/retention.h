// A short run of its own, on a store that keeps only a few succeeded jobs. The checks of the main
// run need every one.
#pragma once

#include <cstdint>
#include <string>

namespace gyre::simulation {

// Returns if every guarantee held. `folder` has a new store.
void RunWithShortRetention(uint64_t seed, const std::string& folder);

}  // namespace gyre::simulation
