// A workflow: the script that its handler follows, what has been seen of it, and what must hold of
// its history in the end.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/simulation/history.h"

namespace gyre::simulation {

inline constexpr const char* kWorkflowKind = "workflow";
// Of children and calls. Its handler adds the payload to its actor's state.
inline constexpr const char* kTallyKind = "tally";

enum class Move : uint8_t {
  kStep,
  kStepThatFailsOnce,  // For good, until the job is retried.
  kSleep,
  kReceive,
  kReceiveInTime,
  kSpawn,
  kJoin,   // All children so far.
  kFirst,  // Of the last child, a signal and a timer.
  kCall,
  kSignalItself,
};

struct SeenWorkflow {
  // The name of a move's entry, and the payload of its child.
  std::string NameOf(size_t move) const { return name + "." + std::to_string(move) + ";"; }
  bool over() const {
    return status == v1::JOB_STATUS_SUCCEEDED || status == v1::JOB_STATUS_CANCELLED;
  }
  // An entry that has ended never changes.
  void Saw(uint32_t generation, const v1::Entry& entry);
  void Check(const History::Ask& ask, bool expiry) const;

  uint64_t sequence = 0;
  std::string name;
  std::string key;
  std::string group;
  std::string tally_key;
  std::vector<Move> script;
  // Before it follows its script, it takes a step and restarts.
  bool restarts = false;

  std::string id;
  v1::JobStatus status = v1::JOB_STATUS_UNSPECIFIED;
  int64_t cancel_after_ns = 0;
  bool cancelling = false;
  // Sent one after the other, and acknowledged.
  size_t signals = 0;
  // By generation and position.
  std::map<std::pair<uint32_t, uint32_t>, std::string> ended;
  // For each lease of its last generation, how many entries there were when it began.
  std::map<uint64_t, uint32_t> leases;
};

using SeenWorkflows = std::list<SeenWorkflow>;

}  // namespace gyre::simulation
