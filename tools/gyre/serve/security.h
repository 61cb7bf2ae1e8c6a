// Whether the settings of `gyre serve` are safe together.
#pragma once

#include "absl/status/status.h"
#include "tools/gyre/serve/settings.h"

namespace gyre {

// Refuses half of the TLS flags, and an address that would let strangers in. It reads no file.
absl::Status CheckSecurity(const ServeSettings& settings);

// Logs a warning if tokens are to cross a network without TLS.
void WarnOfExposedTokens(const SupervisorOptions& options);

}  // namespace gyre
