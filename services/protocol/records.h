// Rules about stored records that the job engine and every back end share. Any thread may call
// these.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"
#include "services/protocol/spec.h"
#include "services/protocol/wire.h"

namespace gyre {

// How long a sender's receipts outlive its last submission: twice as long as it may resend.
inline constexpr absl::Duration kKeepReceipts = absl::Minutes(10);

// The ids in an archive block differ by less than this, which is 10 s. Readers count on it.
inline constexpr JobId kMaxIdsPerBlock = MakeJobId(10'000'000, 0);

// A run is at most this many jobs of one partition, with consecutive ticks. Readers count on it.
inline constexpr uint32_t kMaxJobsPerRun = 256;

// The id that is `places` further on in a run.
constexpr JobId IdInRun(JobId first, uint64_t places) { return first + MakeJobId(places, 0); }

// The most by which the ids in a run differ.
inline constexpr JobId kIdsPerRun = IdInRun(0, kMaxJobsPerRun - 1);

// No run that starts before this reaches `id`.
constexpr JobId EarliestRunWith(JobId id) { return id - std::min(id, kIdsPerRun); }

// XXH3-64 of the kind, a zero byte and the key. Its low byte is the actor's partition, so it may
// never change.
uint64_t HashActor(std::string_view kind, std::string_view key);

inline Partition PartitionOfSchedule(std::string_view name) {
  return HashActor("", name) % kPartitionCount;
}

// Its owner is the coordinator, which keeps the settings of flow control and lends permits.
inline constexpr Partition kCoordinatorPartition = 0;

// XXH3-64 of the idempotency key, seeded with HashActor. It is stored, so it may never change.
uint64_t Fingerprint(std::string_view kind, std::string_view key, std::string_view idempotency_key);
template <typename Spec>
uint64_t Fingerprint(const Spec& job) {
  return Fingerprint(job.kind(), job.key(), job.idempotency_key());
}

// The same for a debounce key, with the job's group.
uint64_t DebounceFingerprint(const SpecView& job);

// Two statuses that are stored, but that released clients could not read. They are shown as
// SCHEDULED and as RETRYING. Like a retrying job, each holds its key and is due at its sort key.
inline constexpr auto kWaiting = static_cast<v1::JobStatus>(9);
inline constexpr auto kMismatched = static_cast<v1::JobStatus>(10);
inline constexpr size_t kStatusCount = 11;

// The sort key of a job that waits for no time.
inline constexpr uint64_t kNeverDueUs = uint64_t{1} << 62;

inline v1::JobStatus PublicStatus(v1::JobStatus status) {
  if (status == kWaiting) return v1::JOB_STATUS_SCHEDULED;
  return status == kMismatched ? v1::JOB_STATUS_RETRYING : status;
}

// Whether it is in its kind's timed queue.
inline bool IsTimed(v1::JobStatus status) {
  return PublicStatus(status) == v1::JOB_STATUS_SCHEDULED ||
         PublicStatus(status) == v1::JOB_STATUS_RETRYING;
}

inline bool IsFinished(v1::JobStatus status) {
  return status == v1::JOB_STATUS_SUCCEEDED || status == v1::JOB_STATUS_FAILED ||
         status == v1::JOB_STATUS_CANCELLED;
}

// Whether it is the job of its actor that the others wait for.
inline bool HoldsKey(v1::JobStatus status) {
  return status == v1::JOB_STATUS_QUEUED || status == v1::JOB_STATUS_RUNNING ||
         status == v1::JOB_STATUS_RETRYING || status == kWaiting || status == kMismatched;
}

// Whether it counts toward its actor's backlog.
inline bool IsInBacklog(v1::JobStatus status) {
  return HoldsKey(status) || status == v1::JOB_STATUS_BLOCKED;
}

// internal::Token, as plain data.
struct Token {
  // Returns false if it is malformed.
  [[nodiscard]] bool Merge(std::string_view encoded);
  ShortMessage Encode() const;

  uint64_t sender = 0;
  uint64_t sequence = 0;
  uint64_t answered_below = 0;
  uint32_t stream = 0;
  bool from_outbox = false;
};

// Adds `count` receipts to their sender's window, and drops those that the sender no longer needs.
// Their sequences are consecutive, and so are their jobs' ticks. With a `job` whose tick is 0, it
// only notes the token's stream.
void Remember(internal::ReceiptWindow& window, const Token& token, JobId job, uint32_t count = 1);

// The job that the submission with this sequence became, if the window has it.
std::optional<JobId> Recall(const internal::ReceiptWindow& window, uint64_t sequence);
// The sequences that it has, in order, starting at `from`.
std::vector<uint64_t> RememberedFrom(const internal::ReceiptWindow& window, uint64_t from);

}  // namespace gyre
