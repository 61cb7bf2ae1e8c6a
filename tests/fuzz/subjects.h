// The targets of each subject, from the file of that name.
#pragma once

#include "tests/fuzz/targets.h"

namespace gyre {

FuzzTargetsByName BatchTargets();
FuzzTargetsByName BuiltinTargets();
FuzzTargetsByName JsonTargets();
FuzzTargetsByName RecordTargets();
FuzzTargetsByName SocketTargets();
FuzzTargetsByName TextTargets();

}  // namespace gyre
