#include "services/supervisor/slots/shutdown.h"

namespace gyre {
namespace {

// These three keep a shutdown within 5 s of --drain, and so within Kubernetes' default of 30 s.
constexpr absl::Duration kTimeToFlush = absl::Seconds(2);
constexpr absl::Duration kLastCallsAtShutdown = absl::Seconds(1);
constexpr absl::Duration kTimeToExit = absl::Milliseconds(1500);

}  // namespace

void BeginShutdown(SlotTable& table, absl::Duration drain) {
  table.Resize(0);
  for (auto& [id, kernel] : table.kernels()) {
    kernel.process->KillAfter(drain + kTimeToFlush, "because --drain ran out");
  }
}

void DismissRetired(SlotTable& table, absl::Duration drain) {
  // A kernel that is done may have clients who wait for a job on one that is not.
  if (table.stopping() && !table.AllSettled()) return;
  const absl::Duration grace = table.stopping() ? kLastCallsAtShutdown : drain;
  for (auto& [id, kernel] : table.kernels()) {
    if (kernel.stage == KernelStage::kRetiring && kernel.settled()) {
      if (kernel.open_calls > 0) {
        kernel.process->KillAfter(absl::InfiniteDuration(), "");
        continue;
      }
      internal::ToKernel message;
      message.mutable_exit()->set_grace_ns(absl::ToInt64Nanoseconds(grace));
      kernel.process->Send(message);
      kernel.process->KillAfter(grace + kTimeToExit, "because it did not exit");
      table.SetStage(kernel, KernelStage::kExiting);
    }
    // This cuts short those that a reload had sent away with more time.
    if (table.stopping()) kernel.process->KillWithin(grace + kTimeToExit, "to finish the shutdown");
  }
}

}  // namespace gyre
