#include "kernel/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "kernel/internal/thrown.h"

namespace gyre {

struct internal::PoolTask : Link {
  // Set before the task is shared.
  Loop* loop = nullptr;
  Pool* pool = nullptr;
  std::shared_ptr<Inbox> inbox;
  Lane lane = Lane::kFast;
  int64_t queued_ns = 0;

  // The pool's reference while the task is queued. Like the link, guarded by the pool's mutex,
  // or by the intake's while the task is there.
  std::shared_ptr<PoolTask> self;

  // Belong to whoever took the task off the queue, until the completion is posted.
  Callback work;
  absl::Status status;

  // The loop's alone. Null once called or abandoned.
  absl::AnyInvocable<void(absl::Status)> done;
};

namespace {

using internal::PoolTask;

// Waking a thread takes tens of microseconds, so one that runs out of work looks for more for about
// that long. When none comes the pool stops trying for a while, so light use costs no spinning.
constexpr int64_t kSpinNs = 50'000;
constexpr int kSleepsAfterVainSpin = 64;
// After a burst, a spin begins by looking away, so that a batch can gather. Taking each task as it
// comes would slow the loop down, by taking its cache lines each time.
constexpr int64_t kGatherNs = 5'000;
constexpr int64_t kTasksOfBurst = 4;

// A stream of brief tasks goes faster on one thread than on several, which spend their time waking
// each other and sharing the queue. So it is left to one fast thread, while another stands by: that
// one looks at the queue now and then, and brings the others back if a task has had to wait.
//
// A task is brief if it takes less time than waking a thread for it would.
constexpr int64_t kBriefNs = 20'000;
// A thread gains a point for each brief task, and is fast while it has this many. Any other task
// costs as many, and it keeps twice as many at most: one alone may only have been preempted.
constexpr int kPointsOfFastThread = 8;
// How often the thread that stands by looks at the queue. It bounds what a task loses by being
// behind the first long one after a run of brief ones.
constexpr int64_t kStandByNs = 200'000;
// Standing by pays only while at least this many tasks start in that time.
constexpr int64_t kTasksOfHighRate = kStandByNs / kBriefNs;

constexpr int kLockTries = 64;

thread_local size_t current_thread_index = 0;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// The pool's mutexes are held for a few dozen instructions, and sleeping costs two system calls.
void Acquire(std::unique_lock<std::mutex>& lock) {
  for (int tries = 0; tries < kLockTries; ++tries) {
    if (lock.try_lock()) return;
    Pause();
  }
  lock.lock();
}

void Complete(std::shared_ptr<PoolTask> task, absl::Status status) {
  task->work = nullptr;
  task->status = std::move(status);
  const std::shared_ptr<Inbox> inbox = std::move(task->inbox);
  inbox->Post([task = std::move(task)] {
    if (task->done == nullptr) return;
    task->loop->EndRequest();
    std::exchange(task->done, nullptr)(std::move(task->status));
  });
}

bool IsLate(const PoolTask* next, int64_t now_ns) {
  return next != nullptr && now_ns - next->queued_ns > kStandByNs / 2;
}

absl::Status RunCatching(Callback& work) {
  try {
    work();
    return absl::OkStatus();
  } catch (...) {
    return internal::Thrown("pool work");
  }
}

}  // namespace

// Where loops leave tasks while the pool's threads are sure to come for them. The threads take them
// a batch at a time, so the two sides do not fight over the queue's cache lines for each task.
// Any thread may call it.
class alignas(64) internal::PoolIntake {
 public:
  // Returns false if it has no room.
  bool Add(const std::shared_ptr<PoolTask>& task) {
    std::unique_lock lock(mutex_, std::defer_lock);
    Acquire(lock);
    if (size() == room_) return false;
    task->self = task;
    tasks_.PushBack(*task);
    size_.store(size() + 1, std::memory_order_relaxed);
    return true;
  }

  // Moves its tasks to `queue` and returns their number. They and later ones share `room`.
  uint32_t MoveTo(List<PoolTask>& queue, size_t room) {
    std::unique_lock lock(mutex_, std::defer_lock);
    Acquire(lock);
    const uint32_t moved = size();
    queue.Append(tasks_);
    size_.store(0, std::memory_order_relaxed);
    room_ = room > moved ? std::min<size_t>(room - moved, UINT32_MAX) : 0;
    return moved;
  }

  uint32_t size() const { return size_.load(std::memory_order_relaxed); }

 private:
  std::mutex mutex_;
  List<PoolTask> tasks_;
  // Narrow, so that all of this is one cache line.
  std::atomic<uint32_t> size_{0};
  uint32_t room_ = 0;
};

PoolRequest QueueWork(Loop& loop, Callback work, absl::AnyInvocable<void(absl::Status)> done,
                      Lane lane) {
  auto task = std::make_shared<PoolTask>();
  task->loop = &loop;
  task->pool = loop.pool();
  task->inbox = loop.inbox();
  task->lane = lane;
  task->queued_ns = MonotonicNs();
  task->work = std::move(work);
  task->done = std::move(done);
  if (task->done == nullptr) task->done = [](const absl::Status&) {};
  loop.BeginRequest();
  absl::Status status = task->pool != nullptr
                            ? task->pool->Enqueue(task)
                            : absl::FailedPreconditionError("the loop was created without a pool");
  if (!status.ok()) Complete(task, std::move(status));
  return PoolRequest(std::move(task));
}

PoolRequest& PoolRequest::operator=(PoolRequest&& other) noexcept {
  if (this != &other) {
    Abandon();
    task_ = std::move(other.task_);
  }
  return *this;
}

bool PoolRequest::Cancel() {
  if (task_ == nullptr || task_->done == nullptr || task_->pool == nullptr) return false;
  if (!task_->pool->Withdraw(*task_)) return false;
  Complete(task_, absl::CancelledError("cancelled before it started"));
  return true;
}

void PoolRequest::Abandon() {
  const std::shared_ptr<PoolTask> task = std::move(task_);
  if (task == nullptr || task->done == nullptr) return;
  if (task->pool != nullptr) task->pool->Withdraw(*task);
  task->loop->EndRequest();
  std::exchange(task->done, nullptr);
}

absl::StatusOr<std::unique_ptr<Pool>> Pool::Create(const PoolOptions& options) {
  if (options.threads < 1 || options.threads > kMaxThreads) {
    return absl::InvalidArgumentError(
        absl::StrCat("a pool has 1 to ", kMaxThreads, " threads, not ", options.threads));
  }
  // Threads inherit the mask. Faults are still delivered, as they would be fatal anyway.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };

  std::unique_ptr<Pool> pool(new Pool(options));
  try {
    for (size_t index = 0; index < options.threads; ++index) {
      pool->threads_.emplace_back(&Pool::Serve, pool.get(), index);
    }
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a pool thread: ", error.what()));
  }
  return pool;
}

Pool::Pool(const PoolOptions& options)
    : options_(options),
      intake_(std::make_unique<internal::PoolIntake>()),
      stats_(options.stats != nullptr ? *options.stats : own_stats_) {
  sem_init(&wake_, /*pshared=*/0, /*value=*/0);
}

Pool::~Pool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (size_t i = 0; i < threads_.size(); ++i) sem_post(&wake_);
  for (std::thread& thread : threads_) thread.join();
  sem_destroy(&wake_);
  fast_.Append(slow_);
  while (!fast_.empty()) std::exchange(fast_.PopFront().self, nullptr);
}

size_t Pool::CurrentThreadIndex() { return current_thread_index; }

void Pool::WaitUntilIdle() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [&] {
    return intake_->size() + stats_.queued_tasks.Get() + stats_.busy_threads.Get() == 0;
  });
}

absl::Status Pool::Enqueue(const std::shared_ptr<Task>& task) {
  if (task->lane == Lane::kFast && intake_->Add(task)) return absl::OkStatus();
  std::unique_lock lock(mutex_, std::defer_lock);
  Acquire(lock);
  // So that this task overtakes none, and the count is exact.
  CloseIntake();
  if (static_cast<size_t>(stats_.queued_tasks.Get()) >= options_.max_queued) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the pool already has ", options_.max_queued, " tasks queued"));
  }
  task->self = task;
  (task->lane == Lane::kSlow ? slow_ : fast_).PushBack(*task);
  stats_.queued_tasks.Add(1);
  UnlockAndWake(lock);
  return absl::OkStatus();
}

bool Pool::Withdraw(Task& task) {
  const std::lock_guard lock(mutex_);
  CloseIntake();
  if (!task.linked()) return false;
  task.Unlink();
  task.self.reset();
  stats_.queued_tasks.Add(-1);
  idle_.notify_all();
  return true;
}

void Pool::Collect() {
  if (!fast_thread_.has_value() || !standing_by_) return;
  intake_open_ = true;
  const size_t room = options_.max_queued - stats_.queued_tasks.Get();
  stats_.queued_tasks.Add(intake_->MoveTo(fast_, room));
}

void Pool::CloseIntake() {
  if (std::exchange(intake_open_, false)) stats_.queued_tasks.Add(intake_->MoveTo(fast_, 0));
}

void Pool::DropFastThread() {
  fast_thread_.reset();
  CloseIntake();
}

Pool::Task* Pool::NextTask() {
  Task* fast = fast_.empty() ? nullptr : &fast_.front();
  if (slow_.empty() || slow_running_ >= (options_.threads + 1) / 2) return fast;
  Task* slow = &slow_.front();
  return fast != nullptr && fast->queued_ns <= slow->queued_ns ? fast : slow;
}

void Pool::UnlockAndWake(std::unique_lock<std::mutex>& lock) {
  const bool attended = searching_ || (fast_thread_.has_value() && standing_by_);
  const bool wake = !attended && sleepers_ > 0 && NextTask() != nullptr;
  if (wake) {
    searching_ = true;
    --sleepers_;
  }
  lock.unlock();
  if (wake) sem_post(&wake_);
}

void Pool::WaitForWork(size_t index, std::unique_lock<std::mutex>& lock) {
  if (!searching_ && sleeps_before_spin_ == 0) return Spin(lock);
  // The caller looks again, since the intake may have held more.
  if (fast_thread_ == index) return DropFastThread();
  Sleep(lock);
}

void Pool::Spin(std::unique_lock<std::mutex>& lock) {
  searching_ = true;
  const int64_t queued = stats_.queued_tasks.Get();
  const int64_t gather_ns = tasks_since_burst_ < kTasksOfBurst ? kGatherNs : 0;
  lock.unlock();
  const int64_t start_ns = MonotonicNs();
  const int64_t end_ns = start_ns + kSpinNs;
  while (MonotonicNs() < start_ns + gather_ns) Pause();
  while (!lock.owns_lock() && MonotonicNs() < end_ns) {
    if (intake_->size() > 0 || stats_.queued_tasks.Get() != queued) lock.try_lock();
  }
  if (!lock.owns_lock()) {
    lock.lock();
    sleeps_before_spin_ = kSleepsAfterVainSpin;
  }
  searching_ = false;
}

bool Pool::ShouldStandBy(size_t index, const Task* next, int64_t now_ns) const {
  if (standing_by_ || now_ns >= high_rate_until_ns_) return false;
  if (fast_thread_.has_value()) return fast_thread_ != index && !IsLate(next, now_ns);
  // Somebody else must be there to take the next task.
  return next == nullptr && (searching_ || sleepers_ > 0);
}

void Pool::StandBy(std::unique_lock<std::mutex>& lock) {
  standing_by_ = true;
  while (!stopping_) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::nanoseconds(kStandByNs));
    const int64_t now_ns = MonotonicNs();
    Acquire(lock);
    Collect();
    if (now_ns >= high_rate_until_ns_ || IsLate(NextTask(), now_ns)) break;
  }
  DropFastThread();
  standing_by_ = false;
}

void Pool::Sleep(std::unique_lock<std::mutex>& lock) {
  if (sleeps_before_spin_ > 0) --sleeps_before_spin_;
  ++sleepers_;
  lock.unlock();
  while (sem_wait(&wake_) != 0) continue;
  Acquire(lock);
  searching_ = false;
}

void Pool::CountStart(int64_t now_ns) {
  tasks_since_burst_ = stats_.queued_tasks.Get() >= kTasksOfBurst ? 0 : tasks_since_burst_ + 1;
  if (++tasks_started_ % kTasksOfHighRate != 0) return;
  const int64_t group_ns = now_ns - std::exchange(group_started_ns_, now_ns);
  // Tasks that come one by one wake no second thread, so there would be nothing to save.
  if (group_ns <= kStandByNs && tasks_since_burst_ < kTasksOfHighRate) {
    high_rate_until_ns_ = now_ns + kStandByNs;
  }
}

int64_t Pool::Run(Task& next, int64_t now_ns, std::unique_lock<std::mutex>& lock) {
  std::shared_ptr<Task> task = std::move(next.self);
  task->Unlink();
  const size_t slow = task->lane == Lane::kSlow ? 1 : 0;
  slow_running_ += slow;
  CountStart(now_ns);
  stats_.queued_tasks.Add(-1);
  stats_.busy_threads.Add(1);
  // The clock may have been read just before the task came.
  stats_.wait.Record(std::max<int64_t>(now_ns - task->queued_ns, 0));
  UnlockAndWake(lock);

  absl::Status status = RunCatching(task->work);
  Complete(std::move(task), std::move(status));

  const int64_t end_ns = MonotonicNs();
  Acquire(lock);
  slow_running_ -= slow;
  stats_.busy_threads.Add(-1);
  idle_.notify_all();
  return end_ns;
}

void Pool::Serve(size_t index) {
  current_thread_index = index;
  pthread_setname_np(pthread_self(), "gyre-pool");
  int points = 0;
  std::unique_lock lock(mutex_);
  // In a run of tasks one reading, outside the lock, is the end of one and the start of the next.
  int64_t now_ns = MonotonicNs();
  while (!stopping_) {
    if (fast_.empty()) Collect();
    Task* next = NextTask();
    if (ShouldStandBy(index, next, now_ns)) {
      StandBy(lock);
      now_ns = MonotonicNs();
      continue;
    }
    if (next == nullptr) {
      WaitForWork(index, lock);
      now_ns = MonotonicNs();
      continue;
    }
    if (points >= kPointsOfFastThread) {
      fast_thread_ = index;
    } else if (fast_thread_ == index) {
      DropFastThread();
    }
    const int64_t start_ns = std::exchange(now_ns, Run(*next, now_ns, lock));
    points += now_ns - start_ns <= kBriefNs ? 1 : -kPointsOfFastThread;
    points = std::clamp(points, 0, 2 * kPointsOfFastThread);
  }
}

}  // namespace gyre
