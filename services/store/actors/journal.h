// The service that makes commits durable, one at a time, on a thread of its own.
#pragma once

#include "services/store/actors/access.h"

namespace gyre {

class Journal final : public Service {
 public:
  // `on_durable` is called in this service's turn. `commit_time` must outlive it.
  Journal(Birth& birth, StoreAccess& access, Histogram& commit_time,
          absl::AnyInvocable<void(JournalPosition)> on_durable);

  // Send the next only once this one is durable.
  void Append(SealedCommit commit);
  void OnCheckpointed(JournalPosition position);

 private:
  void Write();

  StoreAccess& access_;
  Histogram& commit_time_;
  absl::AnyInvocable<void(JournalPosition)> on_durable_;
  SealedCommit held_;  // A commit that waits for a checkpoint to make room.
  JournalPosition durable_;
  JournalPosition checkpointed_;
  SerialThread thread_;
};

}  // namespace gyre
