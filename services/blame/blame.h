// The rules that find the job which kills its worker or kernel, and spare those beside it.
//
// A death that jobs shared proves nothing about any of them. After one they run again at full
// width. After another they are suspects, half as many of which run together after each death. One
// that still dies as the only suspect is isolated. Only a death that a job had to itself is a
// strike. Any thread may call these.
#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "gyre/internal/store.pb.h"

namespace gyre {

// Unless a kind has its own --max-crashes.
inline constexpr uint32_t kMaxStrikes = 3;
// How long other jobs are first held up for an isolated one: to empty its process, and again to run
// it. The other times here are in proportion, so that a simulation can shorten them all.
inline constexpr absl::Duration kFirstIsolation = absl::Seconds(5);

// What one death says about one job that the dead process had.
struct Evidence {
  // As in "its kernel was killed by SIGSEGV".
  std::string reason;
  // It was not running: it waited for a call, say.
  bool bystander = false;
  // It was seen to cause the death.
  bool guilty = false;
  // It is known that no other job was running in what died.
  bool alone = false;
  // The supervisor may have died too.
  bool whole_node = false;
  // The jobs that were running in the process, and the suspects among them. Either may be a guess.
  uint32_t running = 0;
  uint32_t suspects = 0;
};

// Adds the death to the job's blame. Returns for how long the job should let others go first, which
// may be 0. `first` is normally kFirstIsolation.
absl::Duration Judge(const Evidence& evidence, absl::Duration first, internal::Progress& progress);

// The job has ended an attempt without killing anything, or is given a fresh start.
inline void Acquit(internal::Progress& progress) {
  progress.clear_blame();
  progress.clear_suspicion();
}

inline bool IsConvicted(const internal::Progress& progress, uint32_t max_strikes = kMaxStrikes) {
  return progress.blame().strikes() >= max_strikes;
}

// What the job takes of its process's room for suspects; see occupancy.h. 0 unless it is one.
uint32_t ShareOf(const internal::Progress& progress);

// For how long an isolated job has its process to itself.
absl::Duration IsolationFor(const internal::Blame& blame, absl::Duration first);

}  // namespace gyre
