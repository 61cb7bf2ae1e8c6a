// Whether a store's folder is on a file system that gyre's guarantees hold on.
#pragma once

#include <filesystem>

namespace gyre {

// Logs a warning if it is a network or FUSE file system. It blocks, so no loop may call it.
void WarnOfUnsafeFileSystem(const std::filesystem::path& folder);

}  // namespace gyre
