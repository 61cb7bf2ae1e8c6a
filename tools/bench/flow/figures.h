// How the probes of the flow suite give their results.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <initializer_list>

#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

inline double ToSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// It runs no destructor, since workers' threads may still be reading.
[[noreturn]] inline void PrintAndExit(std::initializer_list<double> figures) {
  for (const double figure : figures) std::printf("%f\n", figure);
  std::fflush(stdout);
  _exit(0);
}

}  // namespace gyre::bench
