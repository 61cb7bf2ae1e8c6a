// The file that marks a store as a test clock's, and says how far that clock is ahead. A real
// server would take such a store's dates for a wrong clock's, and a test server could expire the
// jobs of a real one, so neither opens the other's. Each of these blocks.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace gyre {

// Refuses a store of the other kind of server, and marks a folder that has no store yet. Returns
// how far the clock is ahead. Call it with the store's lock held, before PrepareSqliteStore.
absl::StatusOr<absl::Duration> OpenClockFile(const std::string& folder, bool test_clock);

// Durable on return. A crash leaves either this offset or the one before.
absl::Status WriteClockFile(const std::string& folder, absl::Duration offset);

namespace sqlite {

inline constexpr char kClockFile[] = "test-clock";

}  // namespace sqlite
}  // namespace gyre
