// Looks into /proc, to tell a script that can only wait from one with a branch still at work.
#pragma once

#include <sys/types.h>

#include <set>

namespace gyre {

// Whether `process` is one of `waiting`, or sleeps and has only children of which the same holds.
// It is false when in doubt.
bool OnlyWaitsFor(pid_t process, const std::set<pid_t>& waiting);

}  // namespace gyre
