// Workers that finish each job as soon as they get it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "services/common/job_id.h"
#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

// It is called on the workers' threads, as each job arrives.
using OnArrival = std::function<void(JobId job, uint64_t lease, std::string_view group)>;

// Connects a worker with 1,000 slots to each address, and returns once `jobs` outcomes are durable.
// The workers never return, so the program must end with PrintAndExit.
void Drain(const std::vector<std::string>& addresses, int64_t jobs, const OnArrival& on_arrival,
           Ledger& ledger);

}  // namespace gyre::bench
