// What a workflow needs from whoever runs its attempt.
#pragma once

#include "gyre/v1/workers.pb.h"
#include "kernel/task.h"

namespace gyre::replay {

// Called on the workflow's loop.
class Host {
 public:
  virtual ~Host() = default;

  // Fills in the lease and the number, sends the operation until it is answered, and gives the
  // answer. Several may be in progress. It need never finish once the lease has ended.
  virtual Task<v1::OperationResult> Operate(v1::Operation operation) = 0;

  // The attempt is over, although its handler has not returned: destroy the handler where it waits,
  // and report this outcome, which has no lease. A success is a restart, and lacks the state,
  // follow-ups and events. It is called at most once and from no task, and may destroy the
  // workflow.
  virtual void EndAttempt(v1::Outcome outcome) = 0;

  // Whether the handler waits for a call, which does not pass through the workflow.
  virtual bool Calling() const { return false; }

  // Whether a branch of the handler may be on its way to an operation. If so, a suspension is put
  // off until nothing has happened for a second.
  virtual bool MayBeWorking() const { return false; }
};

}  // namespace gyre::replay
