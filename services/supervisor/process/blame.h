// Works out why a kernel died, and whose fault that was.
#pragma once

#include <optional>
#include <string>

#include "gyre/internal/control.pb.h"
#include "kernel/io/process.h"
#include "services/metrics/kernel_stats.h"
#include "services/metrics/node_metrics.h"

namespace gyre {

// What the supervisor knew before it reaped a kernel.
struct LastWords {
  // From the kernel's Failed message.
  std::optional<std::string> failure;
  // Why the supervisor killed it, if it did; completes "was killed ...".
  std::optional<std::string> killed;
  // Whether that was for passing --kill-after, and the job that held the loop then, if any.
  bool stalled = false;
  JobId stalled_by = 0;
};

struct Verdict {
  // But for the incarnation.
  internal::Death death;
  RestartReason restart_reason = RestartReason::kCrash;
  std::optional<RunningJob> culprit;
  // It failed for want of something that may come back, such as its database.
  bool unavailable = false;
};

// `stats` is the dead kernel's memory.
Verdict JudgeDeath(const ExitStatus& exit, const LastWords& last_words, const KernelStats& stats);

}  // namespace gyre
