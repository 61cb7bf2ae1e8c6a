// What a kernel's process inherits from its supervisor, and the status that it leaves with.
#pragma once

namespace gyre {

// A Unix stream socket that carries ToKernel and ToSupervisor messages.
inline constexpr int kControlFd = 3;
// A zeroed memory file the size of KernelStats.
inline constexpr int kStatsFd = 4;
// A SQLite store's folder, locked. Held until the process ends, so that whoever locks it next knows
// that every earlier incarnation is dead.
inline constexpr int kStoreLockFd = 5;
// The binary itself, to be started from when another file has taken its path.
inline constexpr int kBinaryFd = 6;
// A copy of each plugin, in the order of the configuration, from here on.
inline constexpr int kFirstPluginFd = 7;

// The exit status after a failure that may pass by itself. It is EX_TEMPFAIL of sysexits.h.
inline constexpr int kExitUnavailable = 75;

}  // namespace gyre
