// What the drivers and probes share in timing, and in talking to the suite that runs them.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <initializer_list>
#include <vector>

#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

inline double ToSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline double SecondsSince(Clock::time_point start) { return ToSeconds(Clock::now() - start); }

inline double Percentile(std::vector<double> samples, size_t percentile) {
  std::ranges::sort(samples);
  return samples.at(samples.size() * percentile / 100);
}

// Prints `state`, and waits for a line of input.
inline void AwaitGo(const char* state) {
  std::puts(state);
  std::fflush(stdout);
  if (std::getchar() == EOF) Die("nobody said to go");
}

// It runs no destructor, since workers' threads may still be reading.
[[noreturn]] inline void PrintAndExit(std::initializer_list<double> figures) {
  for (const double figure : figures) std::printf("%f\n", figure);
  std::fflush(stdout);
  _exit(0);
}

}  // namespace gyre::bench
