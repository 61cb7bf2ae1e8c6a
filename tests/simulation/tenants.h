// The jobs that come with flow control, which are debounced, expire and snooze: what was submitted,
// what their attempts do, and what must hold of them in the end.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/v1/workers.pb.h"
#include "tests/simulation/referee.h"

namespace gyre::simulation {

// Beside kGroups. A slow rate may hold the first, and the second is held until the very end.
inline constexpr const char* kSlowGroup = "slow";
inline constexpr const char* kHeldGroup = "held";

inline constexpr int64_t kSnoozeNs = 40 * kMs;
inline constexpr int64_t kLongSnoozeNs = 300 * kMs;

enum class Conduct : uint8_t {
  kOrdinary,  // It may be slow, fail or snooze until the faults end.
  kQuick,
  kStays,  // Until it is let go.
  kSnoozesItsGroup,
};

// A submission's payload is its place among them all.
inline uint64_t SequenceOf(const v1::JobSpec& job) { return std::stoull(job.payload()); }

struct TenantSubmission {
  v1::JobSpec spec;
  Conduct conduct = Conduct::kOrdinary;
  int64_t sent_ns = 0;
  JobId id = 0;  // Once it has been acknowledged.
};

// What one attempt is to do. It succeeds unless it has a failure.
struct TenantAttempt {
  int64_t takes_ns = 0;
  bool stays = false;
  std::optional<v1::Failure> failure;
};

class Tenants {
 public:
  Tenants(World& world, const Ledger& ledger, Referee& referee, const WallClocks& clocks)
      : world_(world), ledger_(ledger), referee_(referee), clocks_(clocks) {}

  TenantAttempt Begin(const std::string& id, std::string_view payload);
  // After every commit.
  void Watch();
  // Once every job has finished.
  void Check() const;

  std::deque<TenantSubmission> submissions;
  bool lets_go = true;

 private:
  struct Seen {
    std::set<std::string> payloads;
    uint32_t snoozes = 0;
    // How many starts it had had when each of its snoozes was on disk.
    std::set<size_t> snoozed_after;
  };
  // Those that became one job, in order.
  using Merged = std::vector<const TenantSubmission*>;

  void CheckAttempts(const StoredJob& job, const Merged& merged) const;
  void CheckWindow(const StoredJob& job, const Merged& merged) const;
  void CheckExpiry(const StoredJob& job, const Merged& merged) const;
  void CheckOrder(const StoredJob& earlier, const StoredJob& later) const;
  int64_t FirstStartNs(const StoredJob& job) const;

  World& world_;
  const Ledger& ledger_;
  Referee& referee_;
  const WallClocks& clocks_;
  std::map<JobId, Seen> seen_;
};

}  // namespace gyre::simulation
