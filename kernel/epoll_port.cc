#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include "kernel/clock.h"
#include "kernel/fd.h"
#include "kernel/port.h"

namespace gyre {
namespace {

// Marks the port's own descriptors, whose only effect is to end a wait.
constexpr uint64_t kOwnToken = 0;

// Deadlines go through a timerfd: epoll_wait's timeout is in whole milliseconds, which would show
// as loop lag, and epoll_pwait2 needs Linux 5.11.
class EpollPort final : public Port {
 public:
  absl::Status Open() {
    epoll_.Reset(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_.valid()) return absl::ErrnoToStatus(errno, "epoll_create1");
    wake_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!wake_.valid()) return absl::ErrnoToStatus(errno, "eventfd");
    timer_.Reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (!timer_.valid()) return absl::ErrnoToStatus(errno, "timerfd_create");
    // Edge-triggered, so neither ever has to be read.
    absl::Status status = Control(EPOLL_CTL_ADD, wake_.get(), EPOLLIN | EPOLLET, kOwnToken);
    status.Update(Control(EPOLL_CTL_ADD, timer_.get(), EPOLLIN | EPOLLET, kOwnToken));
    return status;
  }

  int64_t NowNs() override { return MonotonicNs(); }
  int64_t CoarseNowNs() override { return CoarseMonotonicNs(); }

  absl::Status Add(int fd, uint32_t events, uint64_t token) override {
    return Control(EPOLL_CTL_ADD, fd, events, token);
  }
  absl::Status Modify(int fd, uint32_t events, uint64_t token) override {
    return Control(EPOLL_CTL_MOD, fd, events, token);
  }
  void Remove(int fd) override { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

  size_t Wait(int64_t deadline_ns, std::span<epoll_event> events) override {
    const bool block = deadline_ns != kDoNotBlock;
    if (block && deadline_ns != armed_ns_) Arm(deadline_ns);
    int count = 0;
    do {
      count =
          epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), block ? -1 : 0);
    } while (count < 0 && errno == EINTR);
    if (count <= 0) return 0;
    const auto ready = events.first(static_cast<size_t>(count));
    const auto end = std::remove_if(ready.begin(), ready.end(),
                                    [](const epoll_event& e) { return e.data.u64 == kOwnToken; });
    // If the timer's one edge was among those, the same deadline would never fire again.
    if (end != ready.end() && armed_ns_ != kNeverNs && armed_ns_ <= MonotonicNs()) {
      armed_ns_ = kDoNotBlock;
    }
    return end - ready.begin();
  }

  void Wake() override { eventfd_write(wake_.get(), 1); }

 private:
  absl::Status Control(int operation, int fd, uint32_t events, uint64_t token) {
    epoll_event event{.events = events, .data = {.u64 = token}};
    if (epoll_ctl(epoll_.get(), operation, fd, &event) == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "epoll_ctl");
  }

  void Arm(int64_t deadline_ns) {
    itimerspec when{};
    if (deadline_ns != kNeverNs) {
      // Relative, since under faketime the clock that we read is not the timer's. 0 would disarm.
      const int64_t delay_ns = std::max<int64_t>(deadline_ns - MonotonicNs(), 1);
      when.it_value = absl::ToTimespec(absl::Nanoseconds(delay_ns));
    }
    timerfd_settime(timer_.get(), 0, &when, nullptr);
    armed_ns_ = deadline_ns;
  }

  Fd epoll_;
  Fd wake_;
  Fd timer_;
  int64_t armed_ns_ = kNeverNs;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> NewEpollPort() {
  auto port = std::make_unique<EpollPort>();
  if (absl::Status status = port->Open(); !status.ok()) return status;
  return port;
}

}  // namespace gyre
