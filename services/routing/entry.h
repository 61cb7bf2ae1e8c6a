// A router's record of one request, from when it is asked until its last reply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "services/routing/session.h"

namespace gyre {

// Its link is in its session's list, or in the router's list of orphans.
struct Entry : internal::Link {
  enum class Stage : uint8_t {
    kBehind,  // An earlier submission of its session to one of its partitions is unanswered.
    kUnsent,
    kSent,
    kStanding,  // All of it has had a first reply.
  };

  // One job of a submission.
  struct Job {
    enum class Stage : uint8_t { kUnanswered, kAwaited, kDone };

    uint64_t tag = 0;
    JobId id = 0;  // While it is awaited.
    bool wait = false;
    Stage stage = Stage::kUnanswered;
  };

  // An entry that is behind this one, for one partition.
  struct Follower {
    Partition partition = 0;
    uint64_t number = 0;
  };

  bool is_submission() const { return !jobs.empty(); }
  Submission& submission() const { return std::get<Submission>(*body); }

  // A new one each time that it is sent again, so that no reply to an earlier copy counts.
  uint64_t number = 0;
  uint64_t first_number = 0;
  std::shared_ptr<Session> session;
  uint64_t tag = 0;
  // The owner may share it, so it does not change once it has been sent. A submission's is let go
  // when it stands.
  std::shared_ptr<RequestBody> body;
  size_t weight = 0;
  Partition partition = 0;  // For a submission, the first of its `partitions`.
  Stage stage = Stage::kUnsent;
  bool addressed = false;  // To `sent_to`, whatever that owns.
  uint64_t sent_to = 0;

  // The rest is for a submission. Its jobs are in the order of those in its body.
  std::vector<Job> jobs;
  std::vector<Partition> partitions;
  size_t unanswered = 0;
  size_t awaited = 0;
  size_t submitting_bytes = 0;
  bool defer_large = false;
  bool resent = false;
  // It was sent over a link that was then lost, and that copy may yet arrive.
  bool has_stray_copy = false;
  // Whether the router has numbered its jobs, and from where.
  bool numbered = false;
  uint64_t first_sequence = 0;
  std::vector<Follower> followers;
  size_t behind = 0;  // In how many of its partitions.
};

}  // namespace gyre
