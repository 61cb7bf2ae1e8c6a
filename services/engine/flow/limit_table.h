// The coordinator's limits and their buckets, and what of those is stored.
//
// A rate that takes more than a second to build up its burst is stored with each permit. The others
// are not, so a new coordinator takes them for used up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "services/engine/flow/bucket.h"
#include "services/engine/state/rules.h"

namespace gyre {

// No permit is made longer than this before it is due.
inline constexpr absl::Duration kMaxAdvance = absl::Milliseconds(550);

class LimitTable {
 public:
  // With the rows that an earlier coordinator has left.
  LimitTable(Context& context, const FlowRows& rows);
  ~LimitTable() { context_.stats.limit_count = 0; }

  // The clock of the rates: the loop's, and whatever a test clock has added.
  absl::Duration Now() const { return absl::Nanoseconds(context_.NowNs()) + TestOffset(); }
  absl::Duration TestOffset() const {
    return absl::Microseconds(context_.stats.clock_offset_us.Get());
  }

  bool empty() const { return limits_.empty(); }
  LiveLimit* Find(const std::string& name) {
    const auto found = limits_.find(name);
    return found != limits_.end() ? &found->second : nullptr;
  }
  // With null, it removes the limit. None of its buckets may have an account.
  void Set(const std::string& name, const v1::Limit* spec);
  // It makes those that are missing.
  std::vector<Bucket*> BucketsFor(const std::string& kind, std::optional<std::string_view> group);
  void ForEachBucket(absl::FunctionRef<void(Bucket&)> visit);
  // It has no account, and all of its burst.
  void Erase(Bucket& bucket);

  void MarkChanged(Bucket& bucket);
  // Commits the meters that have changed.
  void Store();

  // Brings what is said of the limits up to date, here and in the kernel's figures.
  void Publish();
  void Describe(v1::LimitStatus& status) const;

 private:
  Bucket& BucketOf(LiveLimit& limit, std::string_view group);
  void Load(std::string_view key, const std::string& value);
  void Delete(Bucket& bucket);

  Context& context_;
  LimitIndex index_;
  std::map<std::string, LiveLimit, std::less<>> limits_;
  uint64_t buckets_ = 0;
  std::vector<Bucket*> changed_;
};

}  // namespace gyre
