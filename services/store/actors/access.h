// What the parts of a Store share. Used on the loop's thread, but for the back end.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "kernel/stats.h"
#include "services/runtime/serial_thread.h"
#include "services/store/backend.h"

namespace gyre {

struct StoreOptions {
  // A checkpoint starts when this much is uncheckpointed, and otherwise at most this long after
  // the last one.
  size_t checkpoint_bytes = size_t{8} << 20;
  absl::Duration checkpoint_every = absl::Seconds(2);
  // Commits wait while this much is uncheckpointed. It bounds memory, and the time to recover.
  size_t max_uncheckpointed_bytes = size_t{24} << 20;
  // On a shared store: until when, by the loop's clock, no other node can take this one for dead.
  const Stat* lease_until_ns = nullptr;
  SerialThread::Executor executor;
};

struct StoreAccess {
  void Fail(const absl::Status& status) {
    if (!std::exchange(failed, true)) on_failure(status);
  }
  // Whether to go on after a write that ended with `status`.
  bool Wrote(const absl::Status& status) {
    if (!status.ok()) Fail(status);
    return !failed;
  }

  std::unique_ptr<Backend> backend;
  // Called once, if a write fails. The write may have happened, so none is tried again and none is
  // reported done from then on.
  absl::AnyInvocable<void(absl::Status)> on_failure;
  StoreOptions options;
  bool failed = false;
};

struct SealedCommit {
  std::string encoded;
  // What it counts for against the limits: see CommitWriter::bytes.
  size_t bytes = 0;
};

// How far an incarnation's journal has got: its commits count from 1.
struct JournalPosition {
  uint64_t commits = 0;
  size_t bytes = 0;
};

}  // namespace gyre
