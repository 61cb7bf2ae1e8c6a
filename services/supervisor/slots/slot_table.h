// A node's slots, and the kernels that are in them or on their way out. A slot is a place for one
// kernel: it keeps its number and its share of the partitions while kernels come and go.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "services/supervisor/process/kernel_files.h"
#include "services/supervisor/process/kernel_process.h"
#include "services/supervisor/slots/backoff.h"

namespace gyre {

enum class KernelStage {
  kStarting,  // Has not said Ready.
  kServing,   // Gets connections and its slot's partitions.
  kRetiring,  // Is giving its partitions up.
  kExiting,   // Has been told to exit, or was killed as no longer wanted.
};

// One start of a kernel.
struct KernelEntry {
  bool was_ready() const { return !address.empty(); }
  bool settled() const { return settled_version >= changed_version; }

  uint64_t id = 0;
  uint32_t slot = 0;
  std::unique_ptr<KernelProcess> process;
  std::shared_ptr<const KernelFiles> files;
  KernelStage stage = KernelStage::kStarting;
  int64_t stage_began_ns = 0;
  std::string address;
  bool stale = false;  // A reload is to replace it.
  bool secrets_outdated = false;
  bool told_ready = true;             // What its health service says of the node.
  bool told_to_move_clients = false;  // During this stall.
  int open_calls = 0;
  // Versions of the plan: the last one sent to it, the last that changed its share, and the last
  // that it has carried out.
  uint64_t sent_version = 0;
  uint64_t changed_version = 0;
  uint64_t settled_version = 0;
};

// During a reload it has both kernels; after a death, neither or only the second.
struct KernelSlot {
  bool usable() const { return serving != nullptr && !failing; }

  KernelEntry* serving = nullptr;
  KernelEntry* starting = nullptr;
  bool has_served = false;
  uint32_t restarts = 0;
  RestartBackoff backoff;
  int64_t start_at_ns = 0;
  // Until then its partitions wait for its next kernel, and do not go to the others.
  int64_t reserved_until_ns = 0;
  // Its kernels keep dying, so the next gets no clients until it has taken its partitions.
  bool failing = false;
  std::string last_failure;
};

// The fleet owns it. Used on the main thread's loop. Destroying it kills the kernels.
class SlotTable {
 public:
  SlotTable(Loop& loop, uint32_t size) : loop_(loop), slots_(size), size_(size) {}

  // How many kernels there should be. The slots past that are empty.
  uint32_t size() const { return size_; }
  void Resize(uint32_t size);
  std::span<KernelSlot> slots() { return {slots_.data(), size_}; }
  std::span<const KernelSlot> slots() const { return {slots_.data(), size_}; }
  // Of any number that a slot has ever had.
  KernelSlot& operator[](uint32_t number) { return slots_[number]; }
  const KernelSlot& operator[](uint32_t number) const { return slots_[number]; }

  std::map<uint64_t, KernelEntry>& kernels() { return kernels_; }
  // Null if it has died.
  KernelEntry* Find(uint64_t id);
  size_t Count(KernelStage stage) const;
  bool AllSettled() const;

  // A kernel's way through its stages. Promote retires the kernel that was serving in the slot.
  KernelEntry& Add(KernelEntry kernel);
  void Promote(KernelEntry& kernel, std::string address);
  void SetStage(KernelEntry& kernel, KernelStage stage);
  KernelEntry Remove(uint64_t id);
  // Kills every kernel, and empties the slots without waiting for the deaths.
  void Abandon(const std::string& why);

  // Whether every partition has had an owner.
  bool started() const { return started_; }
  void SetStarted() { started_ = true; }
  // Only a shutdown asks for no kernels.
  bool stopping() const { return size_ == 0; }

  void NoteFailure(KernelSlot& slot, const std::string& cause) {
    slot.last_failure = last_failure_ = cause;
  }
  // Of any slot.
  const std::string& last_failure() const { return last_failure_; }
  int64_t NowNs() const { return loop_.NowNs(); }

 private:
  void Retire(KernelEntry& kernel);

  Loop& loop_;
  std::map<uint64_t, KernelEntry> kernels_;
  std::vector<KernelSlot> slots_;  // Never shrinks, so that a slot keeps its count of restarts.
  uint32_t size_;
  bool started_ = false;
  std::string last_failure_;
};

}  // namespace gyre
