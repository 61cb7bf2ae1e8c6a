#include "services/supervisor/process/kernel_process.h"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "kernel/clock.h"
#include "services/node/descriptors.h"

namespace gyre {
namespace {

// For a kernel that has said that it is about to exit, or has hung up.
constexpr absl::Duration kTimeToDie = absl::Seconds(5);

}  // namespace

absl::StatusOr<std::unique_ptr<KernelProcess>> KernelProcess::Start(
    Loop& loop, const KernelFiles& files, int store_lock, const internal::KernelConfig& config,
    Callbacks callbacks) {
  const absl::StatusOr<Fd> memory = CreateKernelStatsFile();
  if (!memory.ok()) return memory.status();
  absl::StatusOr<MappedStats> stats = MapKernelStats(memory->get());
  if (!stats.ok()) return stats.status();
  absl::StatusOr<std::pair<Fd, Fd>> sockets = MakeSocketPair();
  if (!sockets.ok()) return sockets.status();

  auto kernel = std::make_unique<KernelProcess>(loop, *std::move(stats), std::move(callbacks));
  KernelProcess* self = kernel.get();
  absl::Status started = self->channel_.stream().Open(std::move(sockets->first));
  if (!started.ok()) return started;
  internal::ToKernel first;
  *first.mutable_config() = config;
  started = self->channel_.Send(first);
  if (!started.ok()) return started;
  ProcessOptions spawn = files.Command();
  spawn.fds.insert({{kControlFd, sockets->second.get()}, {kStatsFd, memory->get()}});
  spawn.die_with_parent = true;
  if (store_lock >= 0) spawn.fds[kStoreLockFd] = store_lock;
  started = self->process_.Spawn(spawn, [self](ExitStatus exit) { self->OnExit(exit); });
  if (!started.ok()) return started;
  self->channel_.Start<internal::ToSupervisor>(
      [self](const internal::ToSupervisor& message) { self->OnMessage(message); },
      [self](const absl::Status&) { self->OnChannelEnd(); });
  return kernel;
}

KernelProcess::KernelProcess(Loop& loop, MappedStats stats, Callbacks callbacks)
    : stats_(std::move(stats)),
      vitals_(stats_->loop),
      callbacks_(std::move(callbacks)),
      process_(loop),
      channel_(loop),
      deadline_(loop) {}

bool KernelProcess::Send(const internal::ToKernel& message, Fd fd) {
  const bool dying = exit_ || channel_ended_ || last_words_.failure || last_words_.killed;
  return !dying && channel_.Send(message, std::move(fd)).ok();
}

void KernelProcess::Kill(const std::string& why) {
  if (last_words_.killed) return;
  last_words_.killed = why;
  process_.Kill(SIGKILL).IgnoreError();
}

void KernelProcess::KillAfter(absl::Duration time, const std::string& why) {
  if (time == absl::InfiniteDuration()) return deadline_.Stop();
  deadline_.Start(time, [this, why] { Kill(why); });
}

void KernelProcess::KillWithin(absl::Duration time, const std::string& why) {
  if (!deadline_.active() || deadline_.remaining() > time) KillAfter(time, why);
}

void KernelProcess::Examine(absl::Duration kill_after) {
  vitals_.Sample(MonotonicNs());
  if (absl::Nanoseconds(vitals_.stuck_ns()) < kill_after || last_words_.killed) return;
  last_words_.stalled = true;
  if (const std::optional<RunningJob> job = stats_->loop_job.Read()) {
    last_words_.stalled_by = job->id;
  }
  Kill("after its loop was blocked for " + absl::FormatDuration(kill_after) + " (--kill-after)");
}

absl::Duration KernelProcess::Blocked() const {
  return absl::Nanoseconds(
      std::max(stats_->loop.BlockedNs(CoarseMonotonicNs()), vitals_.stuck_ns()));
}

void KernelProcess::OnMessage(const internal::ToSupervisor& message) {
  if (!message.has_failed()) return callbacks_.on_message(message);
  last_words_.failure = message.failed().reason();
  KillWithin(kTimeToDie, "because it did not exit");
}

void KernelProcess::OnExit(ExitStatus exit) {
  exit_ = exit;
  if (channel_ended_) return ReportDeath(exit);
  // Its last messages are still to be read. After them the channel now ends, even if a child of
  // the kernel holds the other side.
  shutdown(channel_.stream().fd(), SHUT_RD);
}

void KernelProcess::OnChannelEnd() {
  channel_ended_ = true;
  if (exit_) return ReportDeath(*exit_);
  KillWithin(kTimeToDie, "because its channel to the supervisor broke");
}

void KernelProcess::ReportDeath(const ExitStatus& exit) {
  auto on_death = std::move(callbacks_.on_death);
  Verdict verdict = JudgeDeath(exit, last_words_, *stats_);
  verdict.unavailable = last_words_.failure && exit.code == kExitUnavailable;
  on_death(verdict, exit.ok());
}

}  // namespace gyre
