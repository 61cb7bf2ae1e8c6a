// The load that `tools/bench/run jobs` puts on a queue, alike for gyre and its peers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

// Of submitters, and again of workers.
inline constexpr size_t kConnections = 4;

// A driver's command line. load.cc says what each option means.
struct Options {
  std::string address;
  double seconds = 3600;
  int64_t jobs = Ledger::kMaxJobs;
  int64_t batch = 1000;
  int64_t in_flight = 16'000;
  double rate = 0;
  bool backlog = false;
  // Each of these concerns one driver.
  std::string kind;
  uint64_t keys = 0;
  uint64_t worker_keys = 0;
  bool idempotent = false;
  uint64_t keep = 0;
  std::string park;
};

// One connection to a queue, used by one thread. Any error ends the program.
class Queue {
 public:
  virtual ~Queue() = default;

  // Returns once the jobs are durable.
  virtual void Submit(const std::vector<std::string>& payloads, Ledger& ledger) = 0;
  // Takes up to `batch` jobs at a time and acknowledges them, for ever.
  virtual void Work(size_t batch, Ledger& ledger) = 0;
};

// Prints "ready", or with --backlog "filled", and waits for a line of input. Then it takes a
// sample, and prints its jobs, its seconds, the seconds of CPU time that it used itself, and the
// median and 99th percentile of latency in microseconds.
[[noreturn]] void RunLoad(int argc, char** argv,
                          const std::function<std::unique_ptr<Queue>(const Options&)>& connect);

}  // namespace gyre::bench
