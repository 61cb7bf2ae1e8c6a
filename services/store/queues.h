// Every job that has not succeeded stands in one queue, by its status, and each queue is in order
// of sort key. One index over (queue, sort key) therefore serves every queue that there is. The
// names are stored, so they may never change.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"
#include "services/protocol/records.h"
#include "services/protocol/times.h"

namespace gyre {

struct SortKey {
  auto operator<=>(const SortKey&) const = default;
  uint64_t order = 0;
  JobId job = 0;
};

// Behind every job.
inline constexpr SortKey kEndOfQueue = {std::numeric_limits<uint64_t>::max(), 0};

// Here and below, a record is a JobRecord or has its accessors.
template <typename Record>
SortKey SortKeyOf(const Record& job) {
  return {job.progress().sort_key(), job.id()};
}

// A kind has a queue of ready jobs for each priority and group; the highest priority goes first.
// These are above any that a submitter can give.
inline constexpr int kCallPriority = 101;  // Its callers hold their keys while they wait.
inline constexpr int kSuspectPriority = 102;
inline constexpr int kIsolatedPriority = 103;

// Jobs that only a worker which knows workflows can run have queues of their own. This is added to
// their priority, and is no part of how urgent they are.
inline constexpr int kWorkflowOffset = 1000;

inline bool IsWorkflowQueue(int priority) { return priority > kIsolatedPriority; }
inline int UrgencyOf(int priority) {
  return IsWorkflowQueue(priority) ? priority - kWorkflowOffset : priority;
}

template <typename Record>
int PriorityOf(const Record& job) {
  const internal::Progress& progress = job.progress();
  const int offset =
      progress.workflow().entries() > progress.workflow().calls() ? kWorkflowOffset : 0;
  if (progress.blame().isolated()) return offset + kIsolatedPriority;
  if (progress.blame().width() != 0 || progress.has_suspicion()) return offset + kSuspectPriority;
  return offset + (job.callers().empty() ? job.spec().priority() : kCallPriority);
}

// What the names of all groups' ready queues start with.
inline std::string GroupsPrefix(std::string_view kind, int priority) {
  return std::string("q").append(kind).append("/").append(std::to_string(priority)).append("/");
}
inline std::string ReadyQueue(std::string_view kind, int priority, std::string_view group = {}) {
  std::string name = GroupsPrefix(kind, priority).append(group);
  if (group.empty()) name.pop_back();
  return name;
}
inline std::string BlockedQueue(std::string_view kind, std::string_view key) {
  return std::string("b").append(kind).append("/").append(key);
}
// Those that are IsTimed. Format 1 had one for all kinds, which its migration divides.
inline std::string TimedQueue(std::string_view kind) { return std::string("t").append(kind); }
inline constexpr char kLeasedQueue[] = "l";  // Running on a worker.
inline constexpr char kEndedQueue[] = "e";   // Failed and cancelled.

// Whether the job has a debounce or an expiry, and that still applies.
template <typename Record>
bool AwaitsFirstStart(const Record& job) {
  return (job.spec().has_debounce() || job.spec().has_expire_after()) && !job.progress().started();
}

// Jobs that have yet to start by a deadline stand in this one too, by that. It is read like the
// others, but has an index of its own.
inline constexpr char kExpiringQueue[] = "x";

template <typename Record>
uint64_t DeadlineOf(const Record& job) {
  return job.created_us() + MicrosOf(job.spec().expire_after());
}

// Queued or leased jobs may share a row, if they are a run whose sort keys ascend. Such a row
// stands, by its first job, in a queue beside theirs. So only a scan of that one has to start
// early.
inline constexpr char kRunQueuePrefix = 'r';
inline std::string RunQueue(std::string_view queue) {
  return std::string(1, kRunQueuePrefix).append(queue);
}
inline bool HasRunQueue(std::string_view queue) {
  return queue.starts_with('q') || queue == kLeasedQueue;
}

template <typename Record>
std::string QueueOf(const Record& job) {
  switch (PublicStatus(job.progress().status())) {
    case v1::JOB_STATUS_QUEUED:
      return ReadyQueue(job.spec().kind(), PriorityOf(job), job.spec().group());
    case v1::JOB_STATUS_BLOCKED:
      return BlockedQueue(job.spec().kind(), job.spec().key());
    case v1::JOB_STATUS_RUNNING:
      return kLeasedQueue;
    case v1::JOB_STATUS_SCHEDULED:
    case v1::JOB_STATUS_RETRYING:
      return TimedQueue(job.spec().kind());
    default:
      return kEndedQueue;
  }
}

}  // namespace gyre
