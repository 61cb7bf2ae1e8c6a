// Where submissions come in. Each waits until there is room for it and all that it needs is in
// memory, and is then taken in one go. So its jobs keep their order, and no room is freed between
// two of them. Routers send one at a time for each requester and partition, and bound how many
// wait.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "services/engine/admission/admission.h"

namespace gyre {

class Intake {
 public:
  Intake(Context& context, WorkingSet& jobs, Admission& admission)
      : context_(context), jobs_(jobs), admission_(admission) {}

  // The request has a Submission.
  void Submit(const Request& request, Asker asker);
  // Their routers send them again.
  void DropDisconnected();

 private:
  struct Pending {
    const Submission& submission() const { return std::get<Submission>(*request.body); }

    Request request;
    Asker asker;
    // By index, for jobs whose fingerprints belong to jobs that had to be read. Those may leave
    // memory again before the rest of the submission is ready.
    std::map<size_t, Comparison> comparisons;
    // Jobs that were read to be merged into, which are kept in memory until it is taken.
    std::vector<JobId> pinned;
  };
  using Queue = std::deque<std::shared_ptr<Pending>>;

  void TakeLight();
  void TakeBulk();
  // Returns how many jobs it had.
  size_t TakeFirst(Queue& queue);
  // Begins `candidates_`. Returns false if one of its partitions is not owned.
  bool FindPartitions(const Pending& pending);
  void FindFingerprints(const Submission& submission);
  // Returns whether all that it needs is in memory, and if so has filled `candidates_`.
  bool Prepare(const std::shared_ptr<Pending>& pending);
  void Compare(const std::shared_ptr<Pending>& pending, size_t index, JobId first);
  // Returns whether the job with this debounce key, if there is one, is ready to be merged into.
  bool PrepareMerge(const std::shared_ptr<Pending>& pending, const Candidate& candidate);
  void Unpin(Pending& pending);
  void AwaitLookups();

  Context& context_;
  WorkingSet& jobs_;
  Admission& admission_;
  Queue light_;
  Queue bulk_;
  Queue loading_;
  size_t loading_bulk_jobs_ = 0;
  std::vector<Candidate> candidates_;
  Part light_taker_{context_.engine, [this] { TakeLight(); }};
  Part bulk_taker_{context_.engine, [this] { TakeBulk(); }};
};

}  // namespace gyre
