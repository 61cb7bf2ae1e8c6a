#include "kernel/io/signal.h"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/io/internal/os.h"

namespace gyre {
namespace {

// A signalfd would need the signal blocked on every thread, including those of other libraries. So
// a handler counts the signal and writes to one eventfd for the whole process, which is never read
// or closed, and of which each handle watches a duplicate, edge-triggered. The handler needs no
// lock and no list of handles.
struct CaughtSignal {
  std::atomic<uint64_t> count{0};
  int handles = 0;
  struct sigaction earlier {};
};

std::mutex mutex;  // For all but the atomics.
CaughtSignal caught[NSIG];
std::atomic<int> wake_fd{-1};

void OnSignal(int number) {
  const int saved = errno;
  caught[number].count.fetch_add(1);
  eventfd_write(wake_fd.load(), 1);
  errno = saved;
}

absl::StatusOr<Fd> DuplicateWakeFd() {
  const std::lock_guard lock(mutex);
  if (wake_fd.load() < 0) wake_fd.store(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wake_fd.load() < 0) return absl::ErrnoToStatus(errno, "eventfd");
  return internal::Duplicate(wake_fd.load());
}

absl::Status Install(int number) {
  const std::lock_guard lock(mutex);
  CaughtSignal& entry = caught[number];
  struct sigaction action {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  if (entry.handles == 0 && sigaction(number, &action, &entry.earlier) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("catch signal ", number));
  }
  ++entry.handles;
  return absl::OkStatus();
}

void Uninstall(int number) {
  const std::lock_guard lock(mutex);
  if (--caught[number].handles == 0) sigaction(number, &caught[number].earlier, nullptr);
}

// Returning from the handler of a fault would run the faulting instruction again, for ever.
bool IsFault(int number) {
  return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
}

}  // namespace

absl::Status Signal::Start(int number, Callback callback) {
  if (closed()) return internal::ClosedError();
  if (number <= 0 || number >= NSIG || IsFault(number)) {
    return absl::InvalidArgumentError(absl::StrCat("signal ", number, " cannot be caught"));
  }
  if (number != number_) {
    Stop();
    absl::StatusOr<Fd> fd = DuplicateWakeFd();
    if (!fd.ok()) return fd.status();
    fd_.Reset(*std::move(fd));
    seen_ = caught[number].count.load();
    absl::Status status = fd_.Arm(EPOLLIN | EPOLLET);
    if (status.ok()) status = Install(number);
    if (!status.ok()) {
      fd_.Reset();
      return status;
    }
    number_ = number;
  }
  waiter_.Cancel();
  has_callback_ = callback != nullptr;
  callback_ = std::move(callback);
  SetActive(has_callback_);
  return absl::OkStatus();
}

void Signal::Stop() {
  if (number_ != 0) Uninstall(std::exchange(number_, 0));
  fd_.Reset();
  waiter_.Cancel();
  SetActive(false);
}

Task<absl::Status> Signal::Wait() {
  if (number_ == 0 || has_callback_) {
    co_return absl::FailedPreconditionError("Wait needs a Start without a callback");
  }
  if (TakeSignal()) co_return absl::OkStatus();
  decltype(waiter_)::Wait next(waiter_, [this] { SetActive(false); });
  SetActive(true);
  co_return co_await next;
}

bool Signal::TakeSignal() {
  const uint64_t count = caught[number_].count.load();
  return std::exchange(seen_, count) != count;
}

void Signal::OnReady(uint32_t /*events*/) {
  if (!active() || !TakeSignal()) return;
  if (has_callback_) {
    Invoke(callback_);
    return;
  }
  SetActive(false);
  waiter_.Resolve(absl::OkStatus());
}

}  // namespace gyre
