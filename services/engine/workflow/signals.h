// The signals that a job has been given and has not received yet.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "services/engine/workflow/history.h"

namespace gyre {

struct UnreadSignal {
  std::string name;
  uint64_t number = 0;  // As in its key.
  internal::SignalRecord record;
};

// The signal is within the limits, and has an idempotency key. Gives whether the job had it
// already.
Task<bool> TakeSignal(History& history, const v1::SignalRequest& signal);

Task<std::optional<UnreadSignal>> OldestSignal(History& history, std::string name);
// The job's progress is for the caller to commit.
void ConsumeSignal(History& history, const UnreadSignal& signal);

}  // namespace gyre
