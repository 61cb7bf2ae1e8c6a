// Fills a server with a backlog, before any worker is there.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

struct FedJob {
  // In the ledger.
  int64_t number = 0;
  std::string group;
  // Either all jobs of a backlog have one, or none has. The server spreads those that have none
  // over its kernels.
  std::string idempotency_key;
};

// Submits `describe(0)` up to `describe(jobs - 1)` in that order, 1,000 at a time, and returns once
// all are durable. Neighbours of one group share a table of the compact form.
void Feed(const std::string& address, int64_t jobs, const std::function<FedJob(int64_t)>& describe,
          Ledger& ledger);

}  // namespace gyre::bench
