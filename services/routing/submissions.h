// A router's care of submissions: which partition each job goes to, in what order, and with what
// token.
//
// A requester has one submission in flight to a partition at a time, so none of its jobs overtakes
// another. Every job carries a token, so none is accepted twice, however often it is sent.
//
// Jobs that their sender has numbered travel together if their partitions have one owner. Should
// anything go wrong for one of those partitions, the submission is split into one for each.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "services/routing/entry.h"
#include "services/routing/owners.h"

namespace gyre {

// Used on the loop's thread.
class Submissions {
 public:
  using NewEntry = absl::FunctionRef<Entry&(Partition)>;

  // `sender` is in the tokens of jobs that came without one, and must be no other router's.
  Submissions(Deliveries& deliveries, uint64_t sender) : deliveries_(deliveries), sender_(sender) {}

  // Moves each job to an entry: the session's last for its partition, if that has not been sent,
  // and otherwise a new one. Jobs that may go anywhere go in runs, to partitions from `pick`, so
  // that even a few of them reach each kernel.
  static void Divide(Session& session, Submission& submission, const Owners& owners,
                     absl::FunctionRef<Partition()> pick, NewEntry new_entry);
  // Returns a new entry for each partition in which `whole` has jobs, none of them answered. Each
  // takes its place in that partition's order. The caller erases it, and releases its other
  // followers.
  static std::vector<Entry*> Split(Entry& whole, NewEntry new_entry);

  // Call it before each sending. It may refuse some of the jobs, or all.
  void Prepare(Entry& entry);

  // Each passes a reply on. They may leave the entry with no job unanswered.
  void TakeNews(Entry& entry, Reply& reply);
  void TakeReply(Entry& entry, uint32_t index, Answer answer);

  // Leaves the entry with only its jobs that have not been answered, to be sent again.
  static void KeepUnanswered(Entry& entry);
  // Its jobs will not be sent again.
  void Release(Entry& entry);

 private:
  struct Sequences {
    uint64_t next = 0;
    absl::btree_set<uint64_t> unanswered;  // The first of each entry.
  };

  // Counts an answer about a job, and returns false if the job was not to get one.
  static bool Count(Entry& entry, Entry::Job& job, bool last, Deliveries::Delivery& delivery);
  void RefuseThoseBehindRefused(Entry& entry);

  Deliveries& deliveries_;
  const uint64_t sender_;
  std::array<Sequences, kPartitionCount> sequences_;
};

}  // namespace gyre
