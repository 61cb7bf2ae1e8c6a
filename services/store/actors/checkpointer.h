// The service that writes the tables, on a thread of its own: it checkpoints the journal into them,
// and claims and releases partitions.
#pragma once

#include <vector>

#include "kernel/timer.h"
#include "services/store/actors/access.h"

namespace gyre {

// Every callback is called in this service's turn.
class Checkpointer final : public Service {
 public:
  using OnClaimed = absl::AnyInvocable<void(std::vector<PartitionImage>)>;

  // `on_checkpointed` hears of every checkpoint, even one with nothing to do.
  Checkpointer(Birth& birth, StoreAccess& access,
               absl::AnyInvocable<void(JournalPosition, BlockRange)> on_checkpointed);

  void OnDurable(JournalPosition position);
  // Checkpoints all durable commits as soon as it can, and then calls `done`.
  void Sync(Callback done);
  // See Backend. Release syncs first.
  void Claim(ClaimRequest request, OnClaimed done);
  void Release(std::vector<Partition> partitions, Callback done);

 private:
  void ConsiderCheckpoint();
  void Checkpoint();

  StoreAccess& access_;
  absl::AnyInvocable<void(JournalPosition, BlockRange)> on_checkpointed_;
  JournalPosition durable_;
  JournalPosition checkpointed_;
  bool checkpointing_ = false;
  absl::Duration last_took_;
  std::vector<Callback> syncs_;
  Timer timer_;
  SerialThread thread_;
};

}  // namespace gyre
