// Starts jobs on the handlers that are in this kernel, one in each turn of the loop's mailboxes.
// Kinds take turns, so a backlog of one does not hold up another.
#pragma once

#include "services/engine/dispatch/picker.h"
#include "services/engine/dispatch/survey.h"
#include "services/engine/run/runner.h"

namespace gyre {

class HandlerDispatcher final : private Runnable {
 public:
  HandlerDispatcher(Context& context, Picker& picker, Survey& survey, Runner& runner)
      : context_(context), picker_(picker), survey_(survey), runner_(runner) {}

  // Gives the kind a turn.
  void Wake(Kind& kind) {
    if (!kind.linked()) turns_.PushBack(kind);
    context_.loop.QueueMailbox(*this);
  }

 private:
  void Run() override;
  void StartOne(Kind& kind);

  Context& context_;
  Picker& picker_;
  Survey& survey_;
  Runner& runner_;
  internal::List<Kind> turns_;
  int yields_ = 0;
  uint64_t announced_ = 0;  // As of the first of those.
};

}  // namespace gyre
