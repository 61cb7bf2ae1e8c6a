// Takes every request that reads or changes a job's history. peer.proto describes them.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "kernel/task_scope.h"
#include "services/engine/workflow/history.h"

namespace gyre {

class Workflows {
 public:
  // A Request of peer.proto.
  using Ask = std::shared_ptr<const internal::Request>;

  explicit Workflows(const WorkflowTools& tools) : tools_(tools) {}

  // Of these three, the job's partition is owned.
  // A signal, a page of history, a rewind, a cancellation, a notice, or why the job waits.
  void Handle(JobId job, Ask ask, Asker asker) { Start(job, {}, std::move(ask), std::move(asker)); }
  // An operation or a call of the job's run with this number.
  void HandleForRun(JobId job, uint64_t run, Ask ask, Asker asker) {
    Start(job, run, std::move(ask), std::move(asker));
  }
  // For a job that is running. It does nothing unless all is plain, and nothing need be read.
  RecordedStep RecordAtOnce(LiveJob& job, const NewStep& step);
  // Ends the job's run, perhaps after a read.
  void Suspend(const LiveJob& job, std::shared_ptr<const v1::Outcome> outcome);

  // Jobs join their actors' queues in the order of these calls.
  void Retry(JobId job, Asker asker);
  bool retrying() const { return !retries_.empty(); }

  // Sends those who have had no answer on to the partition's next owner.
  void Drop(Partition partition) { partitions_[partition].reset(); }

 private:
  class Responder;

  struct OfPartition {
    explicit OfPartition(Loop& loop) : requests(loop) {}

    Locks locks;
    TaskScope requests;
  };

  OfPartition& PartitionWith(JobId job);
  void Start(JobId job, std::optional<uint64_t> run, Ask ask, Asker asker, Callback done = nullptr);
  Task<> Respond(JobId job, std::optional<uint64_t> run, Ask ask, Responder responder);
  Task<> RunSuspension(JobId job, uint64_t run, std::shared_ptr<const v1::Outcome> outcome);
  void RetryNext();

  const WorkflowTools tools_;
  History::Record step_;                         // Kept for its memory.
  std::deque<std::pair<JobId, Asker>> retries_;  // The first is in progress.
  Part retrier_{tools_.context.engine, [this] { RetryNext(); }};
  std::array<std::unique_ptr<OfPartition>, kPartitionCount> partitions_;
};

}  // namespace gyre
