// What one connection can learn of gyre's others on the server, and do to them. These block, and
// throw as Database does.
#pragma once

#include <cstddef>

#include "absl/time/time.h"
#include "services/store/postgres/client/database.h"

namespace gyre::postgres {

// Ends the connections of these incarnations, since a process that is paused or cut off keeps its
// locks for as long as it keeps them. Returns how many it had no right to end.
size_t EndSessions(Database& database, const Integers& incarnations);

// Whether one of gyre's commits has waited this long for a synchronous standby, as any other then
// would. It sees only the connections of its own login role.
bool AwaitsStandby(Database& database, absl::Duration time);

}  // namespace gyre::postgres
