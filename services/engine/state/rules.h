// This kernel's copy of the settings of flow control. It comes with the partitions that the kernel
// adopts, and the coordinator keeps it up to date.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "kernel/timer.h"
#include "services/engine/commit/context.h"
#include "services/protocol/flow_keys.h"

namespace gyre {

// The key of a pause or a snooze.
std::string KeyOf(FlowRowType type, const v1::Selection& selection);
uint64_t VersionOf(const FlowRows& rows);

// The limits, by the jobs that they match.
class LimitIndex {
 public:
  using Limits = std::vector<const v1::Limit*>;

  // With null, it removes the limit.
  void Set(const std::string& name, const v1::Limit* limit);

  bool empty() const { return limits_.empty(); }
  bool Covers(const std::string& kind) const { return by_kind_.contains(kind); }
  // Whether a limit counts this group's jobs apart from the kind's others.
  bool TellsApart(const std::string& kind, std::string_view group) const;
  // Without a group, those for all the groups that no limit tells apart.
  Limits Matching(const std::string& kind, std::optional<std::string_view> group) const;

 private:
  struct OfKind {
    Limits for_all;
    Limits for_each;
    absl::flat_hash_map<std::string, Limits> for_one;
  };

  absl::flat_hash_map<std::string, std::unique_ptr<v1::Limit>> limits_;
  absl::flat_hash_map<std::string, OfKind> by_kind_;
};

class Rules {
 public:
  struct Observer {
    Callback on_limits;
    // A kind's settings have changed; with null, they have gone.
    absl::AnyInvocable<void(const std::string&, const v1::KindSettings*)> on_kind;
    // A pause or a snooze of these jobs has begun or ended.
    absl::AnyInvocable<void(const v1::Selection&)> on_hold;
  };

  Rules(Context& context, Observer observer);

  // The coordinator's, as far as this copy has got.
  uint64_t version() const { return version_; }
  // It changes whenever one of the answers below may have.
  uint64_t generation() const { return generation_; }

  const LimitIndex& limits() const { return limits_; }
  uint32_t WeightOf(std::string_view group) const;
  // A pause of these jobs, or else the snooze that ends last, or null. Without `or_wider`, only one
  // that names the group.
  const v1::Hold* HoldOf(std::string_view kind, std::optional<std::string_view> group,
                         bool or_wider = true) const;

  // These two do nothing unless their version is newer.
  void Replace(uint64_t version, const FlowRows& rows);
  void Change(uint64_t version, const google::protobuf::RepeatedPtrField<internal::FlowRow>& rows);
  // For a job of this kernel, ahead of the coordinator's word.
  void AddSnooze(const v1::Hold& snooze);
  // Has it look at the clock again.
  void EndSnoozes();

 private:
  void Set(const std::string& key, const std::string* value);
  void SetHold(const std::string& key, const v1::Hold* hold);

  Context& context_;
  Observer observer_;
  uint64_t version_ = 0;
  uint64_t generation_ = 1;
  // The others are derived from these, but for snoozes.
  absl::flat_hash_map<std::string, std::string> rows_;
  LimitIndex limits_;
  absl::flat_hash_map<std::string, uint32_t> weights_;
  absl::flat_hash_map<std::string, v1::Hold> holds_;
  std::set<std::pair<uint64_t, std::string>> snoozes_;  // By when they end.
  Timer timer_;
};

}  // namespace gyre
