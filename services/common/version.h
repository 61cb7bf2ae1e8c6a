// The release that this source tree builds.
#pragma once

#include <string_view>

namespace gyre {

inline constexpr std::string_view kVersion = "0.2.0";

}  // namespace gyre
