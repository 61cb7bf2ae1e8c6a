#include "services/supervisor/slots/slot_table.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Covers the grace for running jobs, and a large checkpoint on a slow disk.
constexpr absl::Duration kTimeToHandOver = absl::Minutes(1);

}  // namespace

void SlotTable::Resize(uint32_t size) {
  size_ = size;
  slots_.resize(std::max<size_t>(slots_.size(), size));
  for (KernelSlot& slot : std::span(slots_).subspan(size)) {
    if (slot.serving != nullptr) Retire(*slot.serving);
    if (slot.starting != nullptr) {
      SetStage(*slot.starting, KernelStage::kExiting);
      slot.starting->process->Kill("because it is no longer needed");
    }
    slot = {.restarts = slot.restarts};
  }
}

KernelEntry* SlotTable::Find(uint64_t id) {
  const auto found = kernels_.find(id);
  return found == kernels_.end() ? nullptr : &found->second;
}

size_t SlotTable::Count(KernelStage stage) const {
  return std::ranges::count(kernels_, stage, [](const auto& entry) { return entry.second.stage; });
}

bool SlotTable::AllSettled() const {
  return std::ranges::all_of(kernels_, [](const auto& entry) { return entry.second.settled(); });
}

KernelEntry& SlotTable::Add(KernelEntry kernel) {
  KernelEntry& added = kernels_[kernel.id];
  added = std::move(kernel);
  SetStage(added, KernelStage::kStarting);
  slots_[added.slot].starting = &added;
  return added;
}

void SlotTable::Promote(KernelEntry& kernel, std::string address) {
  KernelSlot& slot = slots_[kernel.slot];
  if (slot.serving != nullptr) Retire(*slot.serving);
  slot.serving = std::exchange(slot.starting, nullptr);
  slot.has_served = true;
  SetStage(kernel, KernelStage::kServing);
  kernel.address = std::move(address);
}

void SlotTable::SetStage(KernelEntry& kernel, KernelStage stage) {
  kernel.stage = stage;
  kernel.stage_began_ns = NowNs();
}

KernelEntry SlotTable::Remove(uint64_t id) {
  KernelEntry kernel = std::move(kernels_.extract(id).mapped());
  if (kernel.stage == KernelStage::kStarting) slots_[kernel.slot].starting = nullptr;
  if (kernel.stage == KernelStage::kServing) slots_[kernel.slot].serving = nullptr;
  return kernel;
}

void SlotTable::Abandon(const std::string& why) {
  for (auto& [id, kernel] : kernels_) {
    SetStage(kernel, KernelStage::kExiting);
    kernel.process->Kill(why);
  }
  for (KernelSlot& slot : slots_) slot = {.has_served = slot.has_served, .restarts = slot.restarts};
}

void SlotTable::Retire(KernelEntry& kernel) {
  SetStage(kernel, KernelStage::kRetiring);
  kernel.process->KillWithin(kTimeToHandOver, "because it did not give up its partitions");
}

}  // namespace gyre
