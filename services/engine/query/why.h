// Says what a job is waiting for.
#pragma once

#include "services/engine/flow/gates.h"
#include "services/engine/query/reads.h"
#include "services/engine/workflow/workflows.h"

namespace gyre {

class Why {
 public:
  Why(Context& context, WorkingSet& jobs, Reads& reads, Workflows& workflows)
      : context_(context), jobs_(jobs), reads_(reads), workflows_(workflows) {}

  // The request has `why`, and its partition is owned.
  void Explain(Workflows::Ask ask, Asker asker);

 private:
  void ExplainBlocked(const LiveJob& job, v1::WhyResponse why, Workflows::Ask ask, Asker asker);
  void ExplainQueued(const LiveJob& job, v1::WhyResponse& why);
  // Returns whether a limit holds it.
  bool ExplainLimit(const LiveJob& job, v1::WhyResponse& why);
  void Tell(const Asker& asker, v1::WhyResponse why);

  Context& context_;
  WorkingSet& jobs_;
  Reads& reads_;
  Workflows& workflows_;
};

}  // namespace gyre
