// Decides what each submitted job is: a new job, a second copy of one, or refused for want of room.
// Nobody would hear the refusal of a job from an outbox, so that is kept as a failed job instead.
#pragma once

#include <cstdint>
#include <span>

#include "services/engine/admission/receipts.h"
#include "services/engine/lifecycle/lifecycle.h"
#include "services/engine/messaging/subscribers.h"

namespace gyre {

// Whether `first`, which has the fingerprint of `again`, is the same job. For a schedule that skips
// overlaps, it is for as long as it is unfinished.
absl::Status CheckSame(const LiveJob& first, const SubmittedJob& again, const Asker& asker);

struct Comparison {
  JobId first = 0;
  absl::Status same;
};

// What is in memory for one job of a submission.
struct Candidate {
  OwnedPartition* owned = nullptr;
  Kind* kind = nullptr;  // Null if there is no room for it.
  LiveActor* actor = nullptr;
  uint64_t fingerprint = 0;  // Of its idempotency key or its debounce key.
  // With the job that has its fingerprint, if that is not in memory.
  const Comparison* comparison = nullptr;
};

class Admission {
 public:
  Admission(Context& context, WorkingSet& jobs, Lifecycle& lifecycle, Subscribers& subscribers,
            Receipts& receipts, Outbox& outbox)
      : context_(context),
        jobs_(jobs),
        lifecycle_(lifecycle),
        subscribers_(subscribers),
        receipts_(receipts),
        outbox_(outbox) {}

  // There is a candidate for each of its jobs. Each of those is answered.
  void Take(const Submission& submission, std::span<const Candidate> candidates, Asker asker);
  // For a debounced job. If not, what that needs is being read.
  bool CanMergeInto(LiveJob& job) { return lifecycle_.CanFinish(job); }

 private:
  void Take(const SubmittedJob& job, const Token& token, const Candidate& candidate,
            const Asker& asker);
  // Returns whether there was a job to merge it into.
  bool Merge(const SubmittedJob& job, const Token& token, const Candidate& candidate,
             const Asker& asker);
  void TakeChild(const SubmittedJob& job, const Token& token, const Candidate& candidate,
                 const Asker& asker);
  void PrefetchPlace(const SubmittedJob& job, const Candidate& candidate) const;
  // How many of these, from the first on, can be accepted as one range. The token is the first's.
  size_t CountRange(Partition partition, std::span<const SubmittedJob> jobs, const Token& token,
                    const Kind* kind) const;
  void TakeRange(OwnedPartition& owned, std::span<const SubmittedJob> jobs, const Token& token,
                 Kind& kind, const Asker& asker);
  // Returns whether the token has been seen before, or comes too late.
  bool AnswerIfResent(Partition partition, const Token& token, const SubmittedJob& again,
                      const Asker& asker);
  // `duplicate` says that the idempotency key named `first`, and not a receipt.
  void AnswerWith(JobId first, const SubmittedJob& again, const Asker& asker, bool duplicate);
  absl::Status CheckRoom(const SubmittedJob& job, const Candidate& candidate,
                         bool from_outbox) const;

  Context& context_;
  WorkingSet& jobs_;
  Lifecycle& lifecycle_;
  Subscribers& subscribers_;
  Receipts& receipts_;
  Outbox& outbox_;
};

}  // namespace gyre
