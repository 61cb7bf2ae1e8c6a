// Copies a plugin's file into memory. It blocks, so no loop may call it.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "kernel/fd.h"

namespace gyre {

// Kernels load the copy, so the file may be overwritten or deleted at any time. `number` must be no
// other plugin's. The error completes "the plugin PATH ...".
absl::StatusOr<Fd> CopyPlugin(const std::string& path, size_t number);

}  // namespace gyre
