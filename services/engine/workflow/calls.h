// Calls, which are matched to their entries here, so that a released worker's are kept too.
#pragma once

#include "services/engine/workflow/history.h"

namespace gyre {

// Gives the called job once it has finished. The history has a run.
Task<v1::Report> AnswerCall(History& history, const v1::Call& call);

}  // namespace gyre
