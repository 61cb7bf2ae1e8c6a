// What a broker keeps. Only its own two source files include this.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernel/timer.h"
#include "services/gateway/workers/broker.h"

namespace gyre {

// One kind at one member.
struct Broker::Source {
  Source(Loop& loop, Kind& kind, uint64_t member) : kind(kind), member(member), pause(loop) {}

  Kind& kind;
  const uint64_t member;
  std::optional<Errand> offer;
  // As last heard.
  bool jobs = false;
  uint32_t share = 0;  // Of its first suspect.
  bool isolated = false;
  bool pulling_isolated = false;
  absl::flat_hash_set<uint64_t> pulls;
  // How many pulls may be in flight. It grows while they leave jobs behind, so that one job does
  // not draw a pull from each of a thousand idle workers.
  size_t window = 1;
  // While it is active, nothing is asked of the source.
  Timer pause;
};

// One that a worker serves. Its link is in the list of those that are woken.
struct Broker::Kind : internal::Link {
  Kind(KindRegistry& registry, const std::string& kind) : name(kind), stats(registry, kind) {
    stats.Set(KindUse::kWorkers, true);
  }

  const std::string name;
  KindRegistry::Ref stats;
  std::map<uint64_t, Source> sources;  // By member.
  int stocked = 0;                     // How many of them have jobs or suspects.
  int with_isolated = 0;
  SeatId emptying = 0;  // The last that was being emptied for an isolated job.
  uint64_t last_pulled = 0;
  std::deque<Seat*> seats;  // The one whose turn it is comes first.
};

// A worker's place. Its link is in the list of those that are woken.
struct Broker::Seat : internal::Link {
  int room() const { return taker->room() - promised_slots; }
  // One pull at a time may bring suspects.
  bool Takes(uint32_t share) const { return !promised_suspect && taker->occupancy().Fits(share); }
  // Things may have changed since the pull.
  bool Admits(const internal::Leased& leased) const {
    const Occupancy& occupancy = taker->occupancy();
    if (room() <= 0 || occupancy.isolated()) return false;
    return leased.isolate_us() != 0 ? occupancy.running() == 0 : occupancy.Fits(leased.share());
  }

  SeatId id = 0;
  Taker* taker = nullptr;
  std::vector<Kind*> kinds;
  size_t next_kind = 0;
  int slots = 0;
  // Of its pulls that are in flight and not overdue.
  int pulls = 0;
  int promised_slots = 0;
  bool promised_suspect = false;
  bool pulling_isolated = false;
};

// It may outlive its seat, its kind and its source.
struct Broker::Pull {
  explicit Pull(Loop& loop) : patience(loop) {}

  SeatId seat = 0;
  std::string kind;
  uint64_t member = 0;
  int slots = 0;
  bool suspect = false;
  bool isolated = false;
  bool overdue = false;
  std::optional<Errand> errand;
  Timer patience;
};

}  // namespace gyre
