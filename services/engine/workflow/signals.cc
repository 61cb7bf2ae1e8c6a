#include "services/engine/workflow/signals.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/rare_path.h"
#include "services/engine/workflow/wakeup.h"
#include "services/protocol/history_keys.h"

namespace gyre {
namespace {

constexpr uint32_t kMaxUnreadSignals = 10'000;

Task<bool> HasKey(History& history, const std::string& idempotency_key) {
  const uint32_t epoch = history.workflow().key_epoch();
  if (history.workflow().signals() == 0) co_return false;
  for (uint32_t each = epoch - std::min(epoch, 1U); each <= epoch; ++each) {
    const std::string key = SignalIdempotencyKey(each, idempotency_key);
    const auto row = co_await history.FirstRow(key, KeyAfter(key));
    if (row.has_value()) co_return true;
  }
  co_return false;
}

void CheckRoomForSignal(const History& history, size_t bytes) {
  const std::string job = "job " + FormatJobId(history.id());
  if (IsFinished(history.job().status)) {
    throw Refusal{absl::FailedPreconditionError(job + " has finished, so it takes no signal")};
  }
  const internal::Workflow& workflow = history.workflow();
  if (workflow.unread_signals() >= kMaxUnreadSignals) {
    throw Refusal{absl::ResourceExhaustedError(
        absl::StrCat(job, " is at its limit of ", kMaxUnreadSignals, " unread signals"))};
  }
  // A job that waits can always be given the one signal that it waits for.
  if (workflow.unread_signals() > 0 && workflow.unread_bytes() + bytes > kMaxHistoryBytes) {
    throw Refusal{
        absl::ResourceExhaustedError(job + " is at its limit of 256 MiB of unread signals")};
  }
}

}  // namespace

Task<bool> TakeSignal(History& history, const v1::SignalRequest& signal) {
  const bool known = co_await HasKey(history, signal.idempotency_key());
  if (known) {
    Reached<"a signal comes again">();
    co_return true;
  }
  CheckRoomForSignal(history, signal.payload().size());
  LiveJob& job = history.job();
  Histories& rows = history.jobs.histories();
  internal::SignalRecord record;
  record.set_payload(signal.payload());
  record.set_arrived_us(history.context.NowUs());
  rows.Put(job, SignalKey(signal.name(), history.workflow().signals() + 1),
           record.SerializeAsString());
  internal::Workflow& workflow = history.mutable_workflow();
  rows.Put(job, SignalIdempotencyKey(workflow.key_epoch(), signal.idempotency_key()), {});
  workflow.set_signals(workflow.signals() + 1);
  workflow.set_unread_signals(workflow.unread_signals() + 1);
  workflow.set_unread_bytes(workflow.unread_bytes() + signal.payload().size());
  if (job.status == kWaiting && WakesOnSignal(workflow.wakeup(), signal.name())) {
    history.lifecycle.FallDue(job);
  } else {
    history.jobs.Rewrite(job);
  }
  if (Follower* follower = history.follower()) follower->OnSignal(signal.name());
  co_return false;
}

Task<std::optional<UnreadSignal>> OldestSignal(History& history, std::string name) {
  if (history.workflow().unread_signals() == 0) co_return std::nullopt;
  const auto row = co_await history.FirstRow(SignalKey(name, 0), SignalKey(name, UINT64_MAX));
  if (!row.has_value()) co_return std::nullopt;
  UnreadSignal signal{std::move(name), NumberAtEndOf(row->first)};
  if (!Decode(row->second, signal.record)) {
    throw Refusal{absl::DataLossError("the store is damaged: a signal cannot be read")};
  }
  co_return signal;
}

void ConsumeSignal(History& history, const UnreadSignal& signal) {
  history.jobs.histories().Erase(history.job(), SignalKey(signal.name, 0),
                                 SignalKey(signal.name, signal.number + 1));
  internal::Workflow& workflow = history.mutable_workflow();
  workflow.set_unread_signals(workflow.unread_signals() - 1);
  workflow.set_unread_bytes(workflow.unread_bytes() - signal.record.payload().size());
}

}  // namespace gyre
