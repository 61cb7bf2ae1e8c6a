#include "services/supervisor/slots/kernel_monitor.h"

#include <algorithm>
#include <functional>

#include "kernel/clock.h"

namespace gyre {

absl::Status KernelMonitor::Start(const internal::KernelConfig& config,
                                  const std::shared_ptr<const KernelFiles>& files) {
  const uint64_t id = config.incarnation();
  absl::StatusOr<std::unique_ptr<KernelProcess>> process =
      KernelProcess::Start(loop_, *files, store_lock_, config,
                           {.on_message = std::bind_front(&KernelMonitor::OnMessage, this, id),
                            .on_death = std::bind_front(&KernelMonitor::OnDeath, this, id)});
  if (!process.ok()) return process.status();
  const KernelEntry& kernel = table_.Add({id, config.slot(), *std::move(process), files});
  kernel.process->KillAfter(absl::Minutes(1), "because it was not ready after a minute");
  metrics_.Attach(kernel.slot, kernel.process->stats());
  return absl::OkStatus();
}

void KernelMonitor::Examine(absl::Duration kill_after) {
  for (auto& [id, kernel] : table_.kernels()) {
    if (kernel.stage == KernelStage::kServing || kernel.stage == KernelStage::kRetiring) {
      kernel.process->Examine(kill_after);
    }
  }
  stalls_.WriteLines(MonotonicNs());
  worker_stalls_.WriteLines(MonotonicNs());
}

v1::ListStallsResponse KernelMonitor::ListStalls() const {
  v1::ListStallsResponse list = stalls_.List(MonotonicNs());
  list.MergeFrom(worker_stalls_.List(MonotonicNs()));
  std::stable_sort(
      list.mutable_stalls()->pointer_begin(), list.mutable_stalls()->pointer_end(),
      [](const v1::Stall* a, const v1::Stall* b) { return a->started() < b->started(); });
  return list;
}

void KernelMonitor::OnMessage(uint64_t id, const internal::ToSupervisor& message) {
  KernelEntry& kernel = table_.kernels().at(id);
  if (message.has_ready() && kernel.stage == KernelStage::kStarting) {
    kernel.process->KillAfter(absl::InfiniteDuration(), "");
    callbacks_.on_ready(kernel, message.ready().address());
  } else if (message.has_settled()) {
    kernel.settled_version = std::max(kernel.settled_version, message.settled().plan_version());
    callbacks_.on_settled();
  } else if (message.has_stall()) {
    if (stalls_.Record(id, kernel.slot, message.stall(), MonotonicNs())) {
      metrics_.CountStall(kernel.slot, message.stall().stall().kind());
    }
  } else if (message.has_worker_loops()) {
    for (const internal::WorkerLoop& loop : message.worker_loops().loops()) {
      OnWorkerLoop(kernel, loop);
    }
  } else if (message.has_admin_call()) {
    ++kernel.open_calls;
    callbacks_.on_admin_call(message.admin_call(),
                             std::bind_front(&KernelMonitor::Answer, this, id));
  }
}

void KernelMonitor::OnWorkerLoop(const KernelEntry& kernel, const internal::WorkerLoop& loop) {
  const WorkerStream stream{kernel.id, loop.stream()};
  const int64_t now_ns = MonotonicNs();
  if (loop.has_lag_ns()) metrics_.worker_lags().Set(stream, loop.worker(), loop.lag_ns(), now_ns);
  for (const internal::WorkerLoop::Stall& report : loop.stalls()) {
    if (worker_stalls_.Record(stream, kernel.slot, loop.worker(), report, now_ns)) {
      metrics_.CountWorkerStall(report.stall().kind());
    }
  }
  if (!loop.ended()) return;
  metrics_.worker_lags().EndStream(stream, loop.worker());
  worker_stalls_.EndStream(stream, now_ns);
}

void KernelMonitor::Answer(uint64_t id, const internal::AdminAnswer& answer) {
  KernelEntry* kernel = table_.Find(id);
  if (kernel == nullptr) return;
  --kernel->open_calls;
  internal::ToKernel message;
  *message.mutable_admin_answer() = answer;
  kernel->process->Send(message);
}

void KernelMonitor::OnDeath(uint64_t id, const Verdict& verdict, bool clean) {
  const KernelEntry kernel = table_.Remove(id);
  metrics_.Detach(kernel.process->stats());
  metrics_.worker_lags().EndAll(id);
  worker_stalls_.EndAll(id, MonotonicNs());
  stalls_.EndAll(id, MonotonicNs());
  stalls_.WriteLines(MonotonicNs());
  callbacks_.on_death(kernel, verdict, clean);
}

}  // namespace gyre
