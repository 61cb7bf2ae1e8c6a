// One incarnation as its supervisor holds it: a child process, a channel and shared memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "gyre/internal/control.pb.h"
#include "kernel/io/process.h"
#include "kernel/timer.h"
#include "services/metrics/shared_stats.h"
#include "services/protocol/channel.h"
#include "services/supervisor/process/blame.h"
#include "services/supervisor/process/kernel_files.h"
#include "services/supervisor/process/vitals.h"

namespace gyre {

// Used on the main thread's loop. Destroying it kills the process.
class KernelProcess {
 public:
  struct Callbacks {
    // Every message but Failed, which ends up in the verdict.
    absl::AnyInvocable<void(const internal::ToSupervisor&)> on_message;
    // The last call, once the process has been reaped. It may destroy this.
    absl::AnyInvocable<void(const Verdict&, bool clean)> on_death;
  };

  static absl::StatusOr<std::unique_ptr<KernelProcess>> Start(Loop& loop, const KernelFiles& files,
                                                              int store_lock,
                                                              const internal::KernelConfig& config,
                                                              Callbacks callbacks);

  KernelProcess(Loop& loop, MappedStats stats, Callbacks callbacks);

  // Returns false if the kernel is dying or is not reading its channel.
  bool Send(const internal::ToKernel& message, Fd fd = Fd());

  // Each `why` completes "was killed ...".
  void Kill(const std::string& why);
  // Replaces any earlier deadline; an infinite `time` leaves none.
  void KillAfter(absl::Duration time, const std::string& why);
  // The same, unless that would put the deadline off.
  void KillWithin(absl::Duration time, const std::string& why);

  void SetLease(int64_t until_ns) { stats_->lease_until_ns.Set(until_ns); }
  void SetClockOffset(int64_t offset_us) { stats_->clock_offset_us.Set(offset_us); }

  // Samples the vitals, and kills a kernel whose loop has stood still for `kill_after`.
  void Examine(absl::Duration kill_after);

  // How long the loop has been held up, by one callback or otherwise.
  absl::Duration Blocked() const;

  pid_t pid() const { return process_.pid(); }
  const KernelStats& stats() const { return *stats_; }
  double utilization() const { return vitals_.utilization(); }

 private:
  void OnMessage(const internal::ToSupervisor& message);
  void OnExit(ExitStatus exit);
  void OnChannelEnd();
  void ReportDeath(const ExitStatus& exit);

  const MappedStats stats_;
  Vitals vitals_;
  Callbacks callbacks_;
  Process process_;
  Channel channel_;
  Timer deadline_;
  LastWords last_words_;
  std::optional<ExitStatus> exit_;
  bool channel_ended_ = false;
};

}  // namespace gyre
