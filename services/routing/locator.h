// Finds where a sender's earlier streams put the jobs that it sends again.
//
// A sender that marks its resends lets a router put its keyless jobs anywhere. So before one of
// them is sent again, every partition is asked whether it has it. A partition that has been asked
// refuses what is still on its way from an earlier stream, so the answer stays true.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "services/routing/requester.h"

namespace gyre {

// For one stream. Used on the loop's thread.
class Locator {
 public:
  // `pass_on` gets jobs that are ready to be submitted, or why there will be no more.
  using PassOn = absl::AnyInvocable<void(absl::StatusOr<Submission>)>;

  Locator(Service& owner, Router& router, PassOn pass_on, size_t partitions = kPartitionCount);

  // Jobs from `sent_below` on are new. Only those that have to be looked for are held up.
  void Submit(Submission submission, uint64_t sent_below);
  // Has all partitions forget the jobs that the sender has had answers to, which they otherwise do
  // only with its next job, or after kKeepReceipts. Nothing depends on whether they hear of it.
  void Forget(const Token& token);
  // As Requester::submitting_bytes.
  size_t held_bytes() const { return held_bytes_; }

 private:
  void AskAll(const Token& token, Requester& requester, bool only_to_forget) const;
  void OnAnswer(const Answer& answer);
  void Place(SubmittedJob& job) const;

  PassOn pass_on_;
  const size_t partitions_;
  Requester requester_;
  Requester forgetter_;
  bool asked_ = false;
  absl::flat_hash_map<uint64_t, Partition> found_;  // By sequence.
  std::vector<Submission> held_;
  size_t held_bytes_ = 0;
};

}  // namespace gyre
