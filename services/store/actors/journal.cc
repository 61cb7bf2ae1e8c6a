#include "services/store/actors/journal.h"

#include <utility>

#include "kernel/clock.h"

namespace gyre {

Journal::Journal(Birth& birth, StoreAccess& access, Histogram& commit_time,
                 absl::AnyInvocable<void(JournalPosition)> on_durable)
    : Service(birth, ServiceId::kJournal),
      access_(access),
      commit_time_(commit_time),
      on_durable_(std::move(on_durable)),
      thread_(*this, "gyre-commit", access.options.executor) {}

void Journal::Append(SealedCommit commit) {
  held_ = std::move(commit);
  Write();
}

void Journal::OnCheckpointed(JournalPosition position) {
  checkpointed_ = position;
  Write();
}

void Journal::Write() {
  if (access_.failed || held_.encoded.empty()) return;
  if (durable_.bytes - checkpointed_.bytes >= access_.options.max_uncheckpointed_bytes) return;
  const JournalPosition next{durable_.commits + 1, durable_.bytes + held_.bytes};
  auto append = [this, commit = std::exchange(held_, {}).encoded, next,
                 checkpointed = checkpointed_] {
    // Timed here, so that a busy loop does not pass for a slow disk.
    const int64_t start_ns = MonotonicNs();
    absl::Status status = access_.backend->Append(next.commits, commit, checkpointed.commits);
    commit_time_.Record(MonotonicNs() - start_ns);
    return status;
  };
  thread_.Run(std::move(append), [this, next](const absl::Status& status) {
    if (access_.Wrote(status)) on_durable_(durable_ = next);
  });
}

}  // namespace gyre
