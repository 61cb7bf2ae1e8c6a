// The memory that one incarnation shares with its supervisor. The kernel writes, with no lock; the
// supervisor and the watchdog read. All zeros is a valid, empty value.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kernel/stats.h"
#include "services/common/job_id.h"
#include "services/runtime/service_stats.h"

namespace gyre {

// Text of at most N bytes, kept in atomic words so that a racing read is torn but harmless.
template <size_t N>
class SharedText {
 public:
  void Set(std::string_view text) {
    text = text.substr(0, N);
    size_.Set(static_cast<int64_t>(text.size()));
    for (size_t i = 0; i < text.size(); i += sizeof(int64_t)) {
      int64_t word = 0;
      text.copy(reinterpret_cast<char*>(&word), sizeof(word), i);
      words_[i / sizeof(word)].Set(word);
    }
  }

  std::string Get() const {
    // A crashing kernel may have left anything here.
    const size_t size = std::min(static_cast<size_t>(size_.Get()), N);
    std::string text;
    for (size_t i = 0; i < size; i += sizeof(int64_t)) {
      const int64_t word = words_[i / sizeof(word)].Get();
      text.append(reinterpret_cast<const char*>(&word), std::min(sizeof(word), size - i));
    }
    return text;
  }

 private:
  Stat size_;
  std::array<Stat, (N + 7) / 8> words_;
};

struct RunningJob {
  JobId id = 0;
  std::string kind;
  std::string key;
};

// Which job's code one thread is running now.
class JobSlot {
 public:
  void Set(JobId id, std::string_view kind, std::string_view key) {
    kind_.Set(kind);
    key_.Set(key);
    id_.store(id, std::memory_order_release);
  }
  void Clear() { id_.store(0, std::memory_order_release); }

  // Exact if the thread is stuck or dead, which is when it matters. Empty if it runs no job.
  std::optional<RunningJob> Read() const {
    const JobId id = id_.load(std::memory_order_acquire);
    if (id == 0) return {};
    RunningJob job{id, kind_.Get(), key_.Get()};
    if (id_.load(std::memory_order_acquire) != id) return {};
    return job;
  }

 private:
  std::atomic<JobId> id_{0};
  SharedText<64> kind_;
  SharedText<512> key_;
};

struct KindStats {
  // Gives the entry to a kind, with all figures at zero.
  void Reset(std::string_view kind);

  // Odd during a Reset. A read during which it changes may mix the figures of two kinds.
  mutable std::atomic<uint32_t> generation{0};
  SharedText<64> name;
  Stat served;        // 1 if a handler serves the kind, or a worker of any kernel's.
  Stat worker_slots;  // Of the workers that are connected to this kernel.

  // Counted once they are durable.
  Stat submitted;
  Stat succeeded;
  Stat failed;
  Stat cancelled;
  Stat attempts_succeeded;
  Stat attempts_failed;
  Stat attempts_timed_out;
  Stat attempts_lost;  // With their worker or kernel.
  Stat attempts_snoozed;

  // Jobs by status.
  Stat scheduled;
  Stat blocked;
  Stat queued;
  Stat running;
  Stat retrying;  // Without the mismatched.
  Stat waiting;
  Stat mismatched;
  Stat failed_kept;
  Stat cancelled_kept;
  // Since when, by MonotonicNs, the longest-waiting queued job could have run; 0 if there is none.
  // It is negative for a job that is older than the boot.
  Stat oldest_queued_ns;
  // Since when, by MonotonicNs, a pause has held some of its jobs; 0 if none does.
  Stat paused_since_ns;

  Histogram wait;  // From when a job could run until it does.
  Histogram run;
};

inline constexpr std::array kKindCounters = {
    &KindStats::submitted,          &KindStats::succeeded,          &KindStats::failed,
    &KindStats::cancelled,          &KindStats::attempts_succeeded, &KindStats::attempts_failed,
    &KindStats::attempts_timed_out, &KindStats::attempts_lost,      &KindStats::attempts_snoozed};
inline constexpr std::array kKindGauges = {
    &KindStats::served,         &KindStats::worker_slots, &KindStats::scheduled,
    &KindStats::blocked,        &KindStats::queued,       &KindStats::running,
    &KindStats::retrying,       &KindStats::failed_kept,  &KindStats::cancelled_kept,
    &KindStats::waiting,        &KindStats::mismatched,   &KindStats::oldest_queued_ns,
    &KindStats::paused_since_ns};

inline void KindStats::Reset(std::string_view kind) {
  ++generation;
  name.Set(kind);
  for (Stat KindStats::*counter : kKindCounters) (this->*counter).Set(0);
  for (Stat KindStats::*gauge : kKindGauges) (this->*gauge).Set(0);
  for (Histogram* histogram : {&wait, &run}) {
    for (Stat& bucket : histogram->buckets) bucket.Set(0);
    histogram->sum_seconds = 0;
  }
  ++generation;
}

// One limit, over the whole cluster. Only the kernel that coordinates flow control has any.
struct LimitStats {
  // Odd while the entry is being given to another limit.
  std::atomic<uint32_t> generation{0};
  SharedText<64> name;
  Stat in_use;  // Of its concurrency.
  // Since when, by MonotonicNs, it has held jobs back; 0 if it does not.
  Stat holding_since_ns;
};

struct KernelStats {
  static constexpr size_t kMaxLimits = 4096;
  // That can be listed. KindRegistry limits how many are in use.
  static constexpr size_t kMaxKinds = 3072;
  static constexpr size_t kMaxPoolThreads = 1024;

  LoopStats loop;
  ServiceTable services;
  Histogram lag;
  PoolStats pool;
  Histogram commit;
  Stat partitions;  // How many it owns.
  // The supervisor writes these two. See StoreOptions for the first.
  Stat lease_until_ns;
  Stat clock_offset_us;  // How far a test clock is ahead.

  JobSlot loop_job;
  std::array<JobSlot, kMaxPoolThreads> pool_jobs;

  // An entry is named before the count is raised past it, with release order.
  std::atomic<uint32_t> kind_count{0};
  std::array<KindStats, kMaxKinds> kinds;
  // The same, except that it can fall.
  std::atomic<uint32_t> limit_count{0};
  std::array<LimitStats, kMaxLimits> limits;
};

}  // namespace gyre
