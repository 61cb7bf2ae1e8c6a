// The benchmark's handler with state: each actor counts its jobs, and returns the count.

#include <string>

#include "services/sdk/plugin.h"

namespace {

gyre::Task<gyre::Result> HandleTally(gyre::Job& job) {
  std::string count =
      std::to_string(job.state().empty() ? 1 : std::stoull(std::string(job.state())) + 1);
  job.SetState(count);
  co_return count;
}

}  // namespace

GYRE_PLUGIN({"tally", HandleTally});
