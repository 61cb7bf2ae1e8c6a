// Checks each job of a sample: it must finish once, under the id that it was accepted with.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::bench {

using Clock = std::chrono::steady_clock;

[[noreturn]] void Die(const std::string& reason);

// Any thread may use it. A job that is wrong ends the program.
class Ledger {
 public:
  static constexpr int64_t kMaxJobs = 30'000'000;

  // One job of every `timed` has its latency kept.
  explicit Ledger(int64_t timed);

  // A job's payload says which it is and when it was due.
  static void WritePayload(int64_t number, Clock::time_point due, std::string& payload);

  // These may come in either order. Each says what the queue has made durable.
  void Accepted(std::string_view id, std::string_view payload);
  void Finished(std::string_view id, std::string_view payload);

  int64_t finished() const { return finished_; }
  // Ends the program if no job finishes for `timeout` before `jobs` have.
  void AwaitFinished(int64_t jobs, Clock::duration timeout) const;
  // Call these once all `jobs` have been accepted and have finished.
  void Check(int64_t jobs) const;
  double LatencyUs(size_t percentile);

 private:
  // Digests of the job's id, which are never 0.
  struct Entry {
    uint64_t accepted;
    uint64_t finished;
  };

  const int64_t timed_;
  // By number. Only the pages that are used take memory.
  const std::unique_ptr<Entry, decltype(&std::free)> entries_;
  std::atomic<int64_t> finished_ = 0;
  std::mutex mutex_;
  std::vector<double> latencies_us_;
};

}  // namespace gyre::bench
