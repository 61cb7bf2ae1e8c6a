// What the engine knows of an attempt that uses its job's history. All of it can be read back from
// the entries, which is what a partition's next owner does.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernel/future.h"
#include "services/engine/state/model.h"

namespace gyre {

// In place of a refusal: the call is to be made again, by the attempt that is next matched to it.
inline constexpr int kCallAgain = static_cast<int>(absl::StatusCode::kUnavailable);

// It ends with the attempt, and then wakes whoever waits here.
class Follower final : public Run::Companion {
 public:
  using Waker = Resolver<absl::Status>;

  explicit Follower(uint64_t attempt) : attempt(attempt) {}

  // Give it every entry, in order, before it is asked about earlier ones.
  void Learn(const internal::EntryRecord& record);
  struct Match {
    uint32_t position;
    // A call with another payload has been given it, by mistake as it now turns out.
    bool contested = false;
  };
  // The entry of an earlier attempt that answers a call, which `wanted` describes.
  std::optional<Match> MatchCall(const v1::Entry& wanted);

  // Until the entry has changed.
  void Await(uint32_t position, Waker waker) { awaiting_.emplace(position, std::move(waker)); }
  // Until the wakeup is met, or the job is asked to end.
  void Linger(internal::Wakeup wakeup, Waker waker);
  bool may_linger();

  void OnNews(uint32_t position, bool ended);
  void OnSignal(std::string_view name);
  void OnCancelling() { lingering_.clear(); }

  // As in an EntryRecord.
  const uint64_t attempt;
  // Whether it need not learn the entries of its own attempt, and the calls of earlier ones.
  bool knows_own = false;
  bool knows_calls = false;
  // The positions of the entries that operations and calls have, by their numbers.
  absl::flat_hash_map<uint32_t, uint32_t> recorded;
  absl::flat_hash_map<uint32_t, uint32_t> called;

 private:
  struct Lingering {
    internal::Wakeup wakeup;
    Waker waker;
  };
  // In the order of the history.
  struct Calls {
    std::vector<uint32_t> positions;
    size_t next = 0;
  };

  // By actor; by actor and payload; and likewise those that were refused.
  absl::flat_hash_map<std::string, Calls> calls_;
  absl::flat_hash_set<uint32_t> matched_;
  std::multimap<uint32_t, Waker> awaiting_;
  std::list<Lingering> lingering_;
};

}  // namespace gyre
