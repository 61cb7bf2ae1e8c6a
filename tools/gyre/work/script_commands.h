// `gyre step`, `sleep`, `receive`, `dropped` and `progress`, which a command of `gyre work` runs.
// Each asks that worker, runs once on the main thread, and returns what exit_status.h describes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace gyre {

// An entry of the job's history, as it was typed.
struct EntryFlags {
  std::string name;
  std::string was;
  bool added = false;
};

absl::Status StepCommand(const EntryFlags& entry, const std::optional<std::string>& max_attempts,
                         const std::vector<std::string>& command);
absl::Status SleepCommand(const EntryFlags& entry, const std::string& duration);
absl::Status ReceiveCommand(const EntryFlags& entry, const std::optional<std::string>& timeout);
absl::Status DroppedCommand(const EntryFlags& entry);

absl::Status ProgressCommand(const std::string& done, const std::string& total,
                             const std::string& note);

}  // namespace gyre
