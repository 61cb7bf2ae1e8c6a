// What the coordinator knows of limits and of who uses them. Lender owns it all.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "gyre/internal/lending.pb.h"
#include "services/engine/flow/rate.h"

namespace gyre {

struct Account;
struct Census;
struct LiveLimit;

// Under a concurrency, the account with the fewest permits for its weight goes first. Under a rate
// alone, each gets turns in proportion to its weight. Of equals, the one that came first does.
using WaitKey = std::pair<double, uint64_t>;

// Orders accounts in a way that a simulation can repeat.
struct ByNumber {
  bool operator()(const Account* a, const Account* b) const;
};

// One limit's count: of all that it matches or, if it counts each group apart, of one group.
struct Bucket {
  Bucket(LiveLimit& limit, uint64_t number, absl::Duration full_at)
      : limit(limit), number(number), meter(full_at) {}

  LiveLimit& limit;
  const uint64_t number;
  std::string_view group;
  RateMeter meter;
  uint64_t in_use = 0;
  uint32_t accounts = 0;
  absl::btree_map<WaitKey, Account*> waiters;
  double served = 0;  // The place of the last of them that had its turn.
  // The accounts that use its permits again until they are recalled.
  absl::btree_set<Account*, ByNumber> keepers;
  // An account that keeps missing the moments when this and another bucket both have room.
  Account* reserved_for = nullptr;
  // Where it stands in the lender's agenda. With no accounts it is there until it can be forgotten.
  std::optional<absl::Duration> agenda_time;
  bool stored = false;
  bool changed = false;  // Since it was stored.
};

struct LiveLimit {
  v1::Limit spec;
  RateTerms rate;
  // A census counts what is running under it if it is of this generation, or a later one.
  uint64_t generation = 1;
  // Where the meters of new buckets start.
  absl::Duration first_full_at = -absl::InfiniteDuration();
  absl::node_hash_map<std::string, Bucket> buckets;
  uint64_t in_use = 0;
  size_t waiters = 0;
  // By the loop's clock: when it began to hold jobs back, and when it was last seen to.
  int64_t holding_since_ns = 0;
  int64_t seen_holding_ns = 0;
};

// One gate of one kernel.
struct Account {
  Census* census = nullptr;
  uint64_t gate = 0;
  uint64_t number = 0;
  std::optional<std::string> group;
  std::vector<Bucket*> buckets;
  uint32_t rates = 0;  // How many of those have one.
  bool has_concurrency = false;
  uint32_t weight = 1;
  // Permits that count toward a concurrency, and those of them that have been recalled.
  uint32_t held = 0;
  uint32_t recalled = 0;
  uint32_t wanted = 0;

  Bucket* waits_at = nullptr;
  WaitKey wait_key;
  // How often it has gone from one bucket's queue to another's since its last permit.
  uint32_t moves = 0;
  Bucket* reserved = nullptr;

  // What its kernel has yet to hear, and the sum of the times in that.
  std::unique_ptr<internal::GateNews> news;
  int64_t last_due_ns = 0;
  absl::Duration test_offset;  // As of its last permit.
  // The limit that the kernel was last told it waits for.
  const LiveLimit* told_of = nullptr;
};

inline bool ByNumber::operator()(const Account* a, const Account* b) const {
  return a->number < b->number;
}

// What one kernel holds, from one census on. It outlives the kernel's session, since leases do. It
// counts until each of its partitions has been in a later census.
struct Census {
  uint64_t session = 0;  // 0 once that has ended, or has begun another census.
  size_t partitions = 0;
  absl::Duration lead;
  absl::node_hash_map<uint64_t, Account> accounts;  // By gate.
};

}  // namespace gyre
