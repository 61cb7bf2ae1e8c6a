// The latest stalls of a node's kernels, for `gyre stalls` and for the log.
#pragma once

#include <cstdint>
#include <deque>

#include "gyre/internal/control.pb.h"

namespace gyre {

// Used on one thread. Times are by MonotonicNs.
class StallLog {
 public:
  static constexpr size_t kMaxStalls = 100;

  // Returns whether this is the first report of its stall.
  bool Record(uint64_t incarnation, uint32_t slot, const internal::StallReport& report,
              int64_t now_ns);

  // Ends the stall, if any, of a kernel that has died.
  void EndAll(uint64_t incarnation, int64_t now_ns);

  // Logs what is due. Call it often: a stall is held back for a moment until its stack is known,
  // and for longer when stalls come thick and fast.
  void WriteLines(int64_t now_ns);

  v1::ListStallsResponse List(int64_t now_ns) const;

 private:
  enum class Logged { kNothing, kBeginning, kAll };

  struct Entry {
    uint64_t incarnation;
    uint64_t number;
    int64_t started_ns;
    int64_t noticed_ns;
    v1::Stall stall;
    Logged logged = Logged::kNothing;
  };

  static v1::Stall AsOf(const Entry& entry, int64_t now_ns);
  void Write(const char* message, const Entry& entry, int64_t now_ns);
  bool MayLog(int64_t now_ns);

  std::deque<Entry> entries_;
  // When the allowance of log lines will be full again.
  int64_t rested_at_ns_ = 0;
  uint64_t unlogged_ = 0;
};

}  // namespace gyre
