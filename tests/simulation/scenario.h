// One run of the simulation.
#pragma once

#include <cstdint>
#include <string>

namespace gyre::simulation {

struct RunOptions {
  bool fenced = true;
  // Otherwise only some seeds have it.
  bool flow_control = false;
};

// Returns if every guarantee held. `folder` has a new store.
void RunScenario(uint64_t seed, const std::string& folder, const RunOptions& options);

}  // namespace gyre::simulation
