// The part of a queue (see store/queues.h) that is in memory, and a bound on the part that is not.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/container/btree_map.h"
#include "services/store/queues.h"

namespace gyre {

struct LiveJob;

struct JobQueue {
  // No job of the queue has a lower sort key; kEndOfQueue if it is known to be empty.
  SortKey First() const {
    return std::min(Unknown(), jobs.empty() ? kEndOfQueue : jobs.begin()->first);
  }
  bool empty() const { return jobs.empty() && Unknown() == kEndOfQueue; }
  // Null if the queue is empty, or if its first job may be on disk only.
  LiveJob* FirstInMemory() const {
    const auto first = jobs.begin();
    return first != jobs.end() && first->first < Unknown() ? first->second : nullptr;
  }
  // From here on, jobs may be missing from memory.
  SortKey Unknown() const { return std::min(floor, loading_from); }

  absl::btree_map<SortKey, LiveJob*> jobs;
  SortKey floor = kEndOfQueue;
  SortKey loading_from = kEndOfQueue;
  // Since the last load. The next one reads twice as many, so a slow queue holds little memory.
  uint32_t left = 0;
};

}  // namespace gyre
