// What a script's workflow commands and its worker agree on, besides script.proto.
#pragma once

#include <sysexits.h>

namespace gyre {

// Names the worker's socket. It is not public.
inline constexpr char kWorkSocketVariable[] = "GYRE_WORK_SOCKET";
inline constexpr char kStepIdVariable[] = "GYRE_STEP_ID";

// These are public. A script that ends with one of them has let that error through.
inline constexpr int kExitFailedForGood = EX_DATAERR;
// Common programs, such as timeout(1), curl and the shell, use neither of these.
inline constexpr int kExitReceiveTimeout = 112;
inline constexpr int kExitCancellation = 113;

}  // namespace gyre
