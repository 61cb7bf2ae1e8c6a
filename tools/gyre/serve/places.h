// Reads the settings of `gyre serve` that name addresses, hosts and the store. Each error completes
// "--flag: ...". They may look up host names.
#pragma once

#include <string>

#include "tools/gyre/serve/settings.h"

namespace gyre {

absl::Status ReadAddress(const std::string& text, Address& address);
absl::Status ReadAdvertised(const std::string& text, ServeSettings& settings);
absl::Status ReadAllowedHosts(const std::string& text, ServeSettings& settings);
absl::Status ReadStore(const std::string& text, ServeSettings& settings);

}  // namespace gyre
