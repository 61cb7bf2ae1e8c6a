// Keeps the figures that say how long a kind's jobs have waited, and forgets groups that have no
// work. A kind with groups may have very many, so it is gone through every second or few, a part at
// a time.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "services/engine/flow/gates.h"

namespace gyre {

class Survey {
 public:
  Survey(Context& context, WorkingSet& jobs, Gates& gates);

  // Its queues have changed.
  void Update(Kind& kind);
  // It has come to have groups.
  void Add(Kind& kind);

 private:
  struct Findings {
    uint64_t oldest_tick = UINT64_MAX;  // Of the jobs that could run.
    bool paused = false;                // Whether a pause holds some.
  };

  void Look(Group& group, Findings& findings);
  void Publish(Kind& kind, const Findings& findings);
  void Rest();
  void Continue();
  void Finish(Kind& kind);

  Context& context_;
  WorkingSet& jobs_;
  Gates& gates_;
  std::deque<Kind*> waiting_;  // For the next round.
  std::deque<Kind*> round_;    // The first is in progress, if there are `findings_`.
  std::optional<Findings> findings_;
  // Those of its groups that are left. Only this erases one.
  std::vector<Group*> groups_;
  int64_t looked_at_ = 0;  // Groups, in this round.
  Timer timer_;
  Part part_{context_.engine, [this] { Continue(); }};
};

}  // namespace gyre
