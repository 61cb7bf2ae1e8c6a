// What a job does with a notice from another.
#pragma once

#include "services/engine/workflow/history.h"

namespace gyre {

// The history has not been opened. It throws only if the notice is to be sent again.
Task<> TakeNotice(History& history, const internal::Notice& notice);

}  // namespace gyre
