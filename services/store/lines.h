// Every job that has not succeeded stands in one line, by its status, and each line is in order of
// rank. One index over (line, rank) therefore serves every queue that there is. The names are
// stored, so they may never change.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"

namespace gyre {

struct Rank {
  auto operator<=>(const Rank&) const = default;
  uint64_t order = 0;
  JobId job = 0;
};

// Behind every job.
inline constexpr Rank kEndOfLine = {std::numeric_limits<uint64_t>::max(), 0};

// Here and below, a record is a JobRecord or has its accessors.
template <typename Record>
Rank RankOf(const Record& job) {
  return {job.progress().rank(), job.id()};
}

// A kind has a line of queued jobs for each tier; the highest goes first. A job's tier is its
// priority, but for these.
inline constexpr int kCallTier = 101;  // Its callers hold their keys while they wait.
inline constexpr int kSuspectTier = 102;
inline constexpr int kIsolatedTier = 103;

template <typename Record>
int TierOf(const Record& job) {
  const internal::Progress& progress = job.progress();
  if (progress.blame().isolated()) return kIsolatedTier;
  if (progress.blame().width() != 0 || progress.has_suspicion()) return kSuspectTier;
  return job.callers().empty() ? job.spec().priority() : kCallTier;
}

inline std::string QueuedLine(std::string_view kind, int tier) {
  return std::string("q").append(kind).append("/").append(std::to_string(tier));
}
inline std::string BlockedLine(std::string_view kind, std::string_view key) {
  return std::string("b").append(kind).append("/").append(key);
}
inline constexpr char kTimedLine[] = "t";   // Scheduled and retrying.
inline constexpr char kLeasedLine[] = "l";  // Running on a worker.
inline constexpr char kEndedLine[] = "e";   // Failed and cancelled.

// Queued or leased jobs may share a row, if they are a run whose ranks ascend. Such a row stands,
// by its first job, in a line beside theirs. So only a scan of that one has to start early.
inline constexpr char kRunLinePrefix = 'r';
inline std::string RunLine(std::string_view line) {
  return std::string(1, kRunLinePrefix).append(line);
}
inline bool HasRunLine(std::string_view line) {
  return line.starts_with('q') || line == kLeasedLine;
}

template <typename Record>
std::string LineOf(const Record& job) {
  switch (job.progress().status()) {
    case v1::JOB_STATUS_QUEUED:
      return QueuedLine(job.spec().kind(), TierOf(job));
    case v1::JOB_STATUS_BLOCKED:
      return BlockedLine(job.spec().kind(), job.spec().key());
    case v1::JOB_STATUS_RUNNING:
      return kLeasedLine;
    case v1::JOB_STATUS_SCHEDULED:
    case v1::JOB_STATUS_RETRYING:
      return kTimedLine;
    default:
      return kEndedLine;
  }
}

}  // namespace gyre
