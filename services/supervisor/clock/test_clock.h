// The clock of `gyre serve --test-clock`: the wall clock plus an offset, which only grows. The
// store has the offset before any kernel does, so no job is dated by a time that a crash could
// undo.
#pragma once

#include <list>
#include <optional>
#include <utility>

#include "absl/time/clock.h"
#include "services/routing/requester.h"
#include "services/supervisor/fleet/fleet.h"

namespace gyre {

// The supervisor owns it. Used on the main thread's loop. Its arguments must outlive it.
class TestClock {
 public:
  // `offset` is the one that the store has.
  TestClock(Fleet& fleet, Router& router, const SupervisorOptions& options, absl::Duration offset);

  absl::Time Now() const { return absl::Now() + offset_; }
  // `done` is told once every partition has queued what fell due. Without --test-clock it refuses.
  void Advance(absl::Duration by, Fleet::Done done);

 private:
  struct Round {
    explicit Round(Fleet::Done done) : done(std::move(done)) {}

    Fleet::Done done;
    std::optional<Requester> requester;
  };

  absl::Status Check(absl::Duration by) const;
  void CatchUp(Fleet::Done done);

  Fleet& fleet_;
  Router& router_;
  const SupervisorOptions& options_;
  absl::Duration offset_;
  std::list<Round> rounds_;
};

}  // namespace gyre
