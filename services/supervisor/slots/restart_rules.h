// Decides what the end of a kernel means for its slot: when the next may start, whether the
// partitions wait for it, and what has to be given up. It logs the deaths and counts the restarts.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "services/metrics/node_metrics.h"
#include "services/supervisor/slots/slot_table.h"

namespace gyre {

// Why the server's start, a reload or a change of scale cannot succeed. Each is OK if it still may.
struct Setback {
  absl::Status start;
  absl::Status reload;
  absl::Status scale;
};

// The fleet owns it. Used on the main thread's loop. Its arguments must outlive it.
class RestartRules {
 public:
  RestartRules(SlotTable& table, NodeMetrics& metrics) : table_(table), metrics_(metrics) {}

  // `kernel` has left the table. A `shared` store that is unavailable is waited for.
  Setback OnDeath(const KernelEntry& kernel, const Verdict& verdict, bool clean, bool shared);
  // A `stale` kernel is from before the reload, and so says nothing about the reload's files.
  Setback OnStartFailed(uint32_t number, const std::string& cause, bool stale = false);
  // Call it before a kernel that is ready is promoted.
  void OnReady(const KernelEntry& kernel);
  // Other nodes may have taken over, so this kills every kernel.
  void OnLeaseLost();
  // For when the database is back: the kernels that died without it were not to blame.
  void ResetBackoffs();

 private:
  Setback OnLost(const KernelEntry& kernel, const Verdict& verdict);
  // Sets when the slot may try again, and returns the wait.
  absl::Duration BackOff(KernelSlot& slot, absl::Duration served);
  void CountRestart(KernelSlot& slot, RestartReason reason);

  SlotTable& table_;
  NodeMetrics& metrics_;
};

}  // namespace gyre
