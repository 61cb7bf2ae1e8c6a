#include "services/supervisor/slots/rollout.h"

namespace gyre {
namespace {

// Old kernels stay while their clients have calls open. Beyond one for each slot and this many,
// a reload waits for some to go.
constexpr size_t kMaxExtraExiting = 8;

}  // namespace

void Rollout::Begin(Files files) {
  trying_ = std::move(files);
  for (auto& [id, kernel] : table_.kernels()) kernel.stale = true;
  // The reload may be the cure for what keeps a slot down.
  for (KernelSlot& slot : table_.slots()) slot.start_at_ns = 0;
}

void Rollout::OnReady(const KernelEntry& kernel) {
  if (kernel.files->NewerThan(*proven_)) proven_ = kernel.files;
}

std::optional<uint32_t> Rollout::NextSlot() const {
  if (trying_ == nullptr || table_.Count(KernelStage::kStarting) > 0 ||
      table_.Count(KernelStage::kExiting) >= table_.size() + kMaxExtraExiting) {
    return std::nullopt;
  }
  // One at a time: the last one replaced must have handed over.
  for (const auto& [id, kernel] : table_.kernels()) {
    if (kernel.stage == KernelStage::kRetiring && !kernel.settled()) return std::nullopt;
  }
  return FirstStale();
}

std::optional<uint32_t> Rollout::FirstStale() const {
  for (const KernelSlot& slot : table_.slots()) {
    if (slot.serving != nullptr && slot.serving->stale) return slot.serving->slot;
  }
  return std::nullopt;
}

}  // namespace gyre
