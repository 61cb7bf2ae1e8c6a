// Calls, which are matched to their entries here, so that a released worker's are kept too.
#pragma once

#include "services/engine/workflow/history.h"

namespace gyre {

// Gives the called job once it has finished, or with `defer` perhaps a smaller request for it. The
// history has a run.
Task<internal::Reply> AnswerCall(History& history, const v1::Call& call, bool defer);

}  // namespace gyre
