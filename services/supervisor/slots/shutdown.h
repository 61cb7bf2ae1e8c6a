// Sends away the kernels that are no longer wanted, and sets the deadlines at which they are
// killed. Call these on the main thread's loop. `drain` is --drain.
#pragma once

#include "absl/time/time.h"
#include "services/supervisor/slots/slot_table.h"

namespace gyre {

// Retires every kernel.
void BeginShutdown(SlotTable& table, absl::Duration drain);

// Tells the kernels that have given up their partitions to exit.
void DismissRetired(SlotTable& table, absl::Duration drain);

}  // namespace gyre
