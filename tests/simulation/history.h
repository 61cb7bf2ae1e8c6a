// What clients and workers saw, and the check of guarantees 1 to 4 and 6 against what the store
// ends with.
//
// Every job appends its payload to its actor's state, and sends it on to a log actor of that
// actor's own, which does the same. Its result is the number of its lease, a colon, and the new
// state.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/internal/peer.pb.h"
#include "services/metrics/kernel_stats.h"
#include "services/protocol/records.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {

// What a payload says of its job, by the character before its last.
enum class Nature : char {
  kPlain = '.',
  // It outlasts several deaths of its neighbours.
  kSlow = '~',
  // Its first attempt goes on past its timeout.
  kOverrunning = '+',
  // These three are poison. On a worker, each kills that.
  kCrashesKernel = '!',
  kGetsKernelKilled = '?',
  kKillsNode = '#',
};

inline constexpr int64_t kSlowNs = 120 * kMs;

inline Nature NatureOf(std::string_view payload) { return Nature{payload[payload.size() - 2]}; }
inline bool IsPoison(Nature nature) {
  return nature == Nature::kCrashesKernel || nature == Nature::kGetsKernelKilled ||
         nature == Nature::kKillsNode;
}

struct SentJob {
  v1::JobSpec spec;
  std::string id;  // Once it has been acknowledged.
  std::optional<v1::Job> outcome;
};

struct SeenActor {
  std::string kind;
  std::string key;
  std::string log_key;
  // In the order sent.
  std::deque<SentJob> jobs;
  std::set<std::string> states_seen;
  // Each job emits its payload.
  std::vector<std::string> events_seen;
  // The longest state that an outcome has shown to be committed.
  size_t committed_bytes = 0;
  // When a worker will have ended the last attempt that overran.
  int64_t busy_until_ns = 0;
};

// The kinds of the jobs without keys. Such a job's result is the number of its lease, a colon, and
// its payload.
inline constexpr const char* kWorkersKind = "task";
inline constexpr const char* kHandlersKind = "chore";
inline constexpr const char* kUnservedKind = "unserved";

// The kinds of the jobs in tenants.h. Workers serve the first, and a handler the second.
inline constexpr std::array<const char*, 2> kTenantKinds = {"mail", "index"};

struct KeylessJob {
  bool finished() const { return refused || IsFinished(status); }

  v1::JobSpec spec;
  bool refused = false;
  JobId id = 0;  // Once it has been acknowledged.
  bool awaited = false;
  bool cancelling = false;
  v1::JobStatus status = v1::JOB_STATUS_UNSPECIFIED;
  std::string result;
};

struct History {
  using Ask = std::function<internal::Reply(const internal::Request&)>;

  // An acknowledgement or an outcome, which must agree with any earlier one.
  static void Saw(SeenActor& actor, SentJob& job, const v1::Job& answer);
  static void Saw(KeylessJob& job, const v1::Job& answer);
  // An attempt at a keyless job has begun.
  void Ran(const std::string& payload, const std::string& id);
  SeenActor& ActorOf(const std::string& kind, const std::string& key);
  bool AllFinished() const;
  // `ask` gives a kernel's last reply.
  void Check(const Ask& ask) const;
  void CheckKeyless(const Ask& ask, bool expiry, const KindStats& unserved) const;

  std::deque<SeenActor> actors;
  std::deque<KeylessJob> keyless;             // By sequence.
  std::map<std::string, std::string> ran_as;  // By payload, the id of a keyless job.
  // By job, the highest number of a lease that reached a worker.
  std::map<std::string, uint64_t> last_lease;
};

internal::Request GetRequest(JobId id);
internal::Request StateRequest(const std::string& kind, const std::string& key);

}  // namespace gyre::simulation
