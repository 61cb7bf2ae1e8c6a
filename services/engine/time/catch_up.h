// Tells a purge, or whoever has moved a test clock, when all that fell due in a partition has
// happened and its outbox has been delivered.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/timer.h"
#include "services/engine/time/alarms.h"
#include "services/engine/time/timetable.h"

namespace gyre {

// It polls, so that the paths which every job takes need not know of it. Used on the loop's
// thread.
class CatchUp {
 public:
  CatchUp(Context& context, WorkingSet& jobs, Outbox& outbox, Alarms& alarms, Timetable& timetable);

  // peer.proto describes the request.
  void Ask(Partition partition, Asker asker);

 private:
  struct Waiter {
    Partition partition;
    Asker asker;
    // What falls due later is not waited for, or a busy server might never answer.
    uint64_t asked_us;
    // Once nothing is due: a tick after all that this has put in the outbox.
    std::optional<uint64_t> posted_before;
  };

  bool HasCaughtUp(Waiter& waiter);
  void Poll();

  Context& context_;
  WorkingSet& jobs_;
  Outbox& outbox_;
  Alarms& alarms_;
  Timetable& timetable_;
  std::vector<Waiter> waiters_;
  Timer timer_;
};

}  // namespace gyre
