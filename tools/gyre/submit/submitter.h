// Submits a feed's jobs over SubmitStream, each once and in order, however often the stream breaks.
// It runs on the caller's thread and starts no other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "tools/gyre/client/server_api.h"
#include "tools/gyre/submit/job_feed.h"

namespace gyre {

struct Submitted {
  // OK if the feed has had the last word on every job, even if that was a refusal.
  absl::Status status;
  // Otherwise, jobs below the first were accepted or refused, those from the second on were never
  // sent, and those between may have been accepted.
  uint64_t answered_below = 0;
  uint64_t sent_below = 0;
};

// With `wait`, it returns once the jobs have finished; without, once they are accepted.
Submitted Submit(Connection& connection, JobFeed& feed, bool wait);

// The error that a report holds; OK if it holds a job.
absl::Status RefusalIn(const v1::Report& report);

// Asks the server for its limit, and is OUT_OF_RANGE if a payload of this size is over it.
absl::Status CheckPayloadSize(ServerApi& api, size_t bytes);

}  // namespace gyre
