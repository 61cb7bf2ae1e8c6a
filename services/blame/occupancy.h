// Which jobs run in one process, a worker or a kernel, as far as blame.h needs to know: whether
// another suspect fits, and whether the process is being emptied for an isolated job or has one.
#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "kernel/timer.h"

namespace gyre {

// Used on the loop's thread. It must outlive its places.
class Occupancy {
 public:
  // A suspect of width n takes an nth of these.
  static constexpr uint32_t kAllShares = 1 << 20;

  // One attempt's, for as long as that may still run.
  class Place {
   public:
    Place(Occupancy& occupancy, uint32_t share);
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    void SetShare(uint32_t share);
    // While it waits for a call it does not count: the job that it called may need its room.
    void SetWaiting(bool waiting);
    // Gives it the process to itself until it ends or has to wait, but for at most `limit`.
    void Isolate(absl::Duration limit);

   private:
    void Enter();
    void Leave();

    Occupancy& occupancy_;
    uint32_t share_;
    bool waiting_ = false;
    uint64_t generation_ = 0;
  };

  // `patience` is normally kFirstIsolation. `on_change` is called when a job may start that could
  // not, or when emptying has succeeded or failed. It must not call back in.
  Occupancy(Loop& loop, absl::Duration patience, Callback on_change);

  uint32_t running() const { return running_; }
  uint32_t suspects() const { return suspects_; }
  uint32_t shares_taken() const;
  bool Fits(uint32_t share) const { return share == 0 || shares_ + share <= kAllShares; }
  bool isolated() const { return isolated_ != nullptr; }

  // While the process is being emptied its user starts nothing. That holds up healthy jobs, so it
  // is given up if some outlast the patience. It can be tried again, with twice the patience, once
  // those have ended.
  bool emptying() const { return emptying_.active(); }
  bool may_empty() const { return outlasting_ == 0; }
  void SetEmptying(bool wanted);

 private:
  void GiveUpEmptying();
  void EndIsolation();

  const absl::Duration first_patience_;
  Callback on_change_;
  uint32_t running_ = 0;
  uint32_t suspects_ = 0;
  uint64_t shares_ = 0;

  Timer emptying_;
  absl::Duration patience_;
  // Counts the times that emptying was given up. Places from before the last one have outlasted it.
  uint64_t generation_ = 0;
  uint32_t outlasting_ = 0;

  const Place* isolated_ = nullptr;
  Timer isolation_limit_;
  Timer call_limit_;
};

}  // namespace gyre
