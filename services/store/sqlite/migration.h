// Brings a store in a folder from format 1 to format 2.
#pragma once

#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/io/files.h"

namespace gyre::sqlite {

// It rewrites only what the journals change, and reads the rest once for its checksums. If it is
// cut short at any point, calling it again finishes it. Until its first commit, the last release
// can still open the store. It throws StoreError.
void Migrate(const fs::path& folder, Contents contents);

}  // namespace gyre::sqlite
