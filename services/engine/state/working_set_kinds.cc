// How kinds come into memory, and leave it.

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "services/engine/state/working_set.h"

namespace gyre {
namespace {

// Debian's Abseil has a string_view of its own.
absl::string_view Key(std::string_view text) { return {text.data(), text.size()}; }

bool CanGo(const Kind& kind) {
  const auto loading = [](const auto& tier) { return tier.second.loading_from != kEndOfLine; };
  return !kind.stats.listed() && !kind.stats.in_use() && kind.references == 0 && !kind.linked() &&
         std::ranges::none_of(kind.queued, loading);
}

}  // namespace

Kind& WorkingSet::KindNamed(std::string_view name) {
  if (const auto known = kinds_.find(Key(name)); known != kinds_.end()) {
    known->second.leaving = false;
    return known->second;
  }
  Kind& kind = kinds_.try_emplace(std::string(name), context_.kinds, name).first->second;
  const auto& policies = context_.settings.policies;
  if (const auto policy = policies.find(kind.name); policy != policies.end()) {
    kind.policy = policy->second;
  }
  return kind;
}

void WorkingSet::ForgetKinds() {
  if (forgetting_kinds_) return;
  for (auto& [name, kind] : kinds_) {
    kind.leaving = CanGo(kind);
    forgetting_kinds_ |= kind.leaving;
  }
  if (!forgetting_kinds_) return;
  // Behind whatever waits for a commit in order to count one of their jobs.
  context_.committer.WhenDurable([this] {
    forgetting_kinds_ = false;
    for (auto& [name, kind] : kinds_) kind.leaving = kind.leaving && CanGo(kind);
    for (const std::unique_ptr<Shard>& shard : shards_) {
      if (shard == nullptr) continue;
      absl::erase_if(shard->tallies, [](const auto& tally) { return tally.first->leaving; });
    }
    absl::erase_if(kinds_, [](const auto& kind) { return kind.second.leaving; });
  });
}

}  // namespace gyre
