// The files through which a command gets its actor's state, and gives what stdout cannot carry.
// The variables that name them are public.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/v1/workers.pb.h"

namespace gyre {

// One attempt's. All but Variables block, and belong on the pool.
class JobFiles {
 public:
  JobFiles(std::filesystem::path folder, size_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // "NAME=path" for each file.
  std::vector<std::string> Variables() const;

  absl::Status Create(std::string_view state) const;
  void Remove() const;

  // Adds the state, unless it is still `old_state`, and the follow-ups and events. An error of
  // these two is the command's fault, and names the variable.
  absl::Status ReadEffects(std::string_view old_state, v1::Success& success) const;
  absl::StatusOr<std::optional<absl::Duration>> ReadRetryAfter() const;
  // For a command or a step that has failed with `error`, but not for good: the error of the snooze
  // that it asked for, or else its own, to which any fault in the asking is added.
  absl::Status SnoozeOr(const std::string& error) const;

 private:
  struct File {
    const char* variable;
    const char* name;
  };

  static constexpr File kState = {"GYRE_STATE_FILE", "state"};
  static constexpr File kFollowUps = {"GYRE_FOLLOW_UPS_FILE", "follow-ups"};
  static constexpr File kEvents = {"GYRE_EVENTS_FILE", "events"};
  static constexpr File kRetryAfter = {"GYRE_RETRY_AFTER_FILE", "retry-after"};
  static constexpr File kSnooze = {"GYRE_SNOOZE_FILE", "snooze"};

  // A file that is missing reads as empty.
  absl::StatusOr<std::string> Read(const File& file, size_t max_bytes) const;
  // The lines that are not blank, with their numbers.
  absl::StatusOr<std::vector<std::pair<size_t, std::string>>> ReadLines(const File& file,
                                                                        size_t max_bytes) const;

  std::filesystem::path folder_;
  size_t max_bytes_;
};

}  // namespace gyre
