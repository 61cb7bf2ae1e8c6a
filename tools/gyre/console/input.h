// Reads the user's files and stdin. Any thread may call this.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace gyre {

// What to call `path` in a message.
std::string InputName(const std::string& path);

// Hands `path` ("-" is stdin) to `take` piece by piece, and stops at its first error.
absl::Status ReadInput(const std::string& path,
                       const std::function<absl::Status(std::string_view)>& take);

}  // namespace gyre
