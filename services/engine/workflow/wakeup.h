// What ends a job's wait. Any thread may use these.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "services/protocol/records.h"

namespace gyre {

// Whether the ending of the entry at this position may count.
bool WaitsFor(const internal::Wakeup& wakeup, uint32_t position);
// Each takes note of an event, and returns whether the wait may be over.
bool WakesOnEnding(internal::Wakeup& wakeup, uint32_t position);
bool WakesOnSignal(const internal::Wakeup& wakeup, std::string_view name);

// Gathers one or more waits, any of which is to wake the job. A wakeup is part of the job's
// progress, so it is kept small, at the price of being met too early now and then.
class WakeupBuilder {
 public:
  // An entry of the present wait that has not ended.
  void Add(const v1::Entry& entry);
  void EndWait();

  uint64_t due_us() const { return due_us_; }
  // Whether nothing but its time can end it.
  bool only_time() const { return positions_.empty() && signals_.empty(); }
  internal::Wakeup Build() const;

 private:
  std::string Description() const;

  uint64_t due_us_ = kNeverDueUs;
  std::set<uint32_t> positions_;
  std::set<uint64_t> signals_;
  uint32_t endings_ = 0;
  // Of the present wait.
  uint32_t open_ = 0;
  bool races_ = false;

  std::vector<std::string> subjects_;
  size_t children_ = 0;
  std::string child_;
};

}  // namespace gyre
