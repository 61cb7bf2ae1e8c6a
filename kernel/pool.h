// The blocking pool: threads for work that must not run on a loop.
#pragma once

#include <semaphore.h>

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernel/internal/list.h"
#include "kernel/loop.h"
#include "kernel/stats.h"

namespace gyre {

namespace internal {
class PoolIntake;
struct PoolTask;
}  // namespace internal

struct PoolOptions {
  // From 1 to 1,024.
  size_t threads = 4;
  // Work beyond this many queued tasks fails with RESOURCE_EXHAUSTED.
  size_t max_queued = 65'536;
  // Where to publish figures, if not in the pool itself. Must outlive the pool.
  PoolStats* stats = nullptr;
};

enum class Lane {
  kFast,
  // For work that may wait long on others, such as DNS. It gets at most half of the threads,
  // rounded up.
  kSlow,
};

// Work that was given to the pool. It belongs to the thread of the loop that asked. Destroying it
// drops the completion callback, and the work too unless that has started.
class [[nodiscard]] PoolRequest {
 public:
  PoolRequest() = default;
  explicit PoolRequest(std::shared_ptr<internal::PoolTask> task) : task_(std::move(task)) {}
  PoolRequest(PoolRequest&&) = default;
  PoolRequest& operator=(PoolRequest&& other) noexcept;
  ~PoolRequest() { Abandon(); }

  // If the work is still queued, takes it off, has it complete with CANCELLED and returns true.
  // Running work cannot be stopped.
  bool Cancel();

  // Lets the work run and complete without this object.
  void Detach() { task_.reset(); }

 private:
  void Abandon();

  std::shared_ptr<internal::PoolTask> task_;
};

// Runs `work` on the loop's pool and then `done` in the loop's poll phase, which the request keeps
// alive. `done` gets OK if the work ran, INTERNAL if it threw, or why it did not run. The work may
// outlive the request, so it must own what it uses; it is destroyed before `done` is called.
PoolRequest QueueWork(Loop& loop, Callback work, absl::AnyInvocable<void(absl::Status)> done,
                      Lane lane = Lane::kFast);

// Make one for the process and give it to each loop in LoopOptions. It must outlive them. Its
// threads block all signals, and its methods may be called from any thread but those.
//
// While brief tasks come in a stream, one thread runs them all. If one of them then turns out long,
// those behind it wait about 0.3 ms for another thread, and may be missing from stats() meanwhile.
class Pool {
 public:
  static constexpr size_t kMaxThreads = 1024;

  static absl::StatusOr<std::unique_ptr<Pool>> Create(const PoolOptions& options = {});

  // Waits for running work, and drops queued work.
  ~Pool();

  size_t threads() const { return options_.threads; }
  const PoolStats& stats() const { return stats_; }

  // On a pool's thread, its index from 0.
  static size_t CurrentThreadIndex();

  // Blocks until nothing is queued or running, and every completion has been posted.
  void WaitUntilIdle();

 private:
  friend class PoolRequest;
  friend PoolRequest QueueWork(Loop&, Callback, absl::AnyInvocable<void(absl::Status)>, Lane);

  using Task = internal::PoolTask;

  explicit Pool(const PoolOptions& options);

  absl::Status Enqueue(const std::shared_ptr<Task>& task);
  bool Withdraw(Task& task);
  // Each queues what is in the intake, and needs the mutex. Collect leaves it open if it may be.
  void Collect();
  void CloseIntake();
  void DropFastThread();
  void Serve(size_t index);
  // The oldest task that may start now, or null. Needs the mutex.
  Task* NextTask();
  // Whether this thread had better stand by than take `next`, or than wait for work if it is null.
  bool ShouldStandBy(size_t index, const Task* next, int64_t now_ns) const;
  void CountStart(int64_t now_ns);
  // Takes the task off the queue and runs it, without the lock. Returns the time at its end.
  int64_t Run(Task& next, int64_t now_ns, std::unique_lock<std::mutex>& lock);
  // Releases the lock, and wakes a thread if a task could start and none is about to take it.
  void UnlockAndWake(std::unique_lock<std::mutex>& lock);
  // Each releases the lock for a while, and returns when there may be work.
  void WaitForWork(size_t index, std::unique_lock<std::mutex>& lock);
  void Spin(std::unique_lock<std::mutex>& lock);
  void StandBy(std::unique_lock<std::mutex>& lock);
  void Sleep(std::unique_lock<std::mutex>& lock);

  const PoolOptions options_;
  // Open only while there is a fast thread and one that stands by.
  const std::unique_ptr<internal::PoolIntake> intake_;
  // Loops read the members above for each task, so those below have other cache lines.
  alignas(64) PoolStats own_stats_;
  PoolStats& stats_;

  std::mutex mutex_;
  std::condition_variable idle_;
  internal::List<Task> fast_;
  internal::List<Task> slow_;
  size_t slow_running_ = 0;
  size_t sleepers_ = 0;
  // One thread at a time is woken, or spins, to look for work. It wakes the next if there is more.
  bool searching_ = false;
  int sleeps_before_spin_ = 0;
  // A thread that is awake, and whose latest tasks were brief. It will be back for the next one
  // before another could wake, so none is woken, provided that one stands by in case it is not.
  std::optional<size_t> fast_thread_;
  bool standing_by_ = false;
  bool intake_open_ = false;
  int64_t tasks_started_ = 0;
  // Since one was taken from a queue of several.
  int64_t tasks_since_burst_ = 0;
  // When the latest group of tasks had started, and until when that counts as a high rate.
  int64_t group_started_ns_ = 0;
  int64_t high_rate_until_ns_ = 0;
  bool stopping_ = false;
  // Not a condition variable: glibc's can make the notifier, which is a loop, wait for a sleeper.
  sem_t wake_{};
  std::vector<std::thread> threads_;
};

}  // namespace gyre
