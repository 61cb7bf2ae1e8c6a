// What a job may be, and how many may wait. Any thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "gyre/v1/jobs.pb.h"
#include "gyre/v1/workers.pb.h"

namespace gyre {

inline constexpr size_t kMaxKindLength = 64;
// For keys, groups, idempotency keys and debounce keys.
inline constexpr size_t kMaxKeyBytes = 512;
// For entries and signals.
inline constexpr size_t kMaxEntryNameBytes = 256;
// In seconds since 1970. A later time would not be a valid Timestamp.
inline constexpr int64_t kEndOfYear9999 = 253'402'300'799;

inline constexpr size_t kMaxMetadataBytes = 4096;
inline constexpr int kMaxPriority = 100;
// The most that a kind may set.
inline constexpr uint32_t kMaxCrashes = 100;

struct Limits {
  // Of one job's follow-ups together, encoded, with the metadata that they inherit.
  size_t max_follow_up_bytes() const { return (size_t{17} << 20) + max_payload_bytes; }

  size_t max_payload_bytes = size_t{1} << 20;
  // Of a kind's unfinished jobs, in one kernel's partitions.
  size_t max_backlog = 100'000'000;
  size_t max_key_backlog = 10'000'000;
};

// Format 1 kept the answers of calls under idempotency keys that start with this.
inline constexpr char kCallKeyPrefix[] = "gyre.call/";

// The jobs of a schedule that skips overlaps have this and its name as their idempotency key.
inline constexpr char kScheduleKeyPrefix[] = "gyre.call/schedule/";

// For one attempt's follow-ups, and for its events.
inline constexpr int kMaxEffects = 10'000;

inline constexpr size_t kMaxErrorBytes = 2048;

// An error as it is stored: its start, and UTF-8, since it goes out as a Protobuf string.
std::string ErrorText(const std::string& error);

inline bool IsReservedKind(std::string_view kind) { return kind.starts_with("gyre."); }

// The errors for something that is over a fixed limit, and for something over --max-payload.
absl::Status TooManyBytes(const char* what, size_t bytes, size_t limit);
absl::Status PayloadTooLarge(const char* what, size_t bytes, const Limits& limits);

// Each is INVALID_ARGUMENT, naming the limit, unless its argument is within all of them.
absl::Status CheckName(const char* what, const std::string& name);
// For a job or a worker. Jobs of a reserved kind may be in a store, so reads do not check this.
absl::Status CheckNewKind(const std::string& kind);
absl::Status CheckActor(const std::string& kind, const std::string& key);
absl::Status CheckGroup(const std::string& group);
absl::Status CheckJob(const v1::JobSpec& job, const Limits& limits);
// `keyed` is whether the job that succeeded has an actor.
absl::Status CheckSuccess(const v1::Success& success, bool keyed, const Limits& limits);

}  // namespace gyre
