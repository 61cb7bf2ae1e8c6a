// Decides which files new kernels run, and during a reload, which kernel is replaced next.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "services/supervisor/slots/slot_table.h"

namespace gyre {

// The fleet owns it. Used on the main thread's loop. `table` must outlive it.
class Rollout {
 public:
  using Files = std::shared_ptr<const KernelFiles>;

  Rollout(SlotTable& table, Files files) : table_(table), proven_(std::move(files)) {}

  // Every kernel that there is now becomes stale.
  void Begin(Files files);
  void End() { trying_.reset(); }
  void OnReady(const KernelEntry& kernel);

  const Files& files() const { return trying_ != nullptr ? trying_ : proven_; }
  // The slot in which to start a replacement now, if any.
  std::optional<uint32_t> NextSlot() const;
  bool AllReplaced() const { return !FirstStale().has_value(); }

 private:
  std::optional<uint32_t> FirstStale() const;

  SlotTable& table_;
  Files proven_;  // The newest that a kernel has come up with.
  Files trying_;  // Null between reloads.
};

}  // namespace gyre
