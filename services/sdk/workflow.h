// What a workflow's operations take and give. The operations are in job.h. This header is public.
//
// What they take only borrows, so it may be written inside a co_await expression.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace gyre {

// The step has failed for good.
bool IsStepFailure(const absl::Status& error);
// No signal came in time.
bool IsReceiveTimeout(const absl::Status& error);
// The job is being cancelled. One operation says so, once. The handler may then take steps to undo
// its work, and should return this error.
bool IsCancellation(const absl::Status& error);

// Declares how the code has changed since unfinished jobs began.
struct EntryOptions {
  // The entry's earlier name.
  std::string_view was;
  // It may begin although the history has entries that come after it in the code.
  bool added = false;
};

struct StepOptions {
  // How often to try the step before it fails for good. Zero leaves it to the job's own limit,
  // which fails the job and not the step.
  uint32_t max_attempts = 0;
  // These two are as in EntryOptions.
  std::string_view was;
  bool added = false;
};

struct SpawnOptions {
  // Without one, the child is matched as a call is: by kind and key, and first by payload.
  std::string_view name;
  // The child is not cancelled with its parent.
  bool detach = false;
  // These two are as in EntryOptions.
  std::string_view was;
  bool added = false;
};

// A child that this attempt has spawned.
struct ChildJob {
  // Empty if the server refused the child. Join then says why.
  std::string id;
  // Of its entry in the history.
  uint32_t position = 0;
};

// What Job::First waits for.
struct RaceEntrants {
  std::span<const ChildJob> children;
  // Their names. A signal that loses stays unread.
  std::span<const std::string> signals;
  absl::Duration timeout = absl::InfiniteDuration();
};

struct RaceWinner {
  bool timed_out() const { return !child.has_value() && signal.empty(); }

  // Its index among the entrants' children, if a child won.
  std::optional<size_t> child;
  // Its name, if a signal won.
  std::string signal;
  // The child's result or error, or the signal's payload.
  absl::StatusOr<std::string> result = std::string();
};

}  // namespace gyre
