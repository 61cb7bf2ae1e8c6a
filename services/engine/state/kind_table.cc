#include "services/engine/state/kind_table.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Debian's Abseil has a string_view of its own.
absl::string_view Key(std::string_view text) { return {text.data(), text.size()}; }

bool CanGo(const Kind& kind) {
  const auto loading = [](const auto& priority) {
    return priority.second.loading_from != kEndOfQueue;
  };
  return !kind.stats.listed() && !kind.stats.in_use() && kind.references == 0 && !kind.linked() &&
         kind.timed.loading_from == kEndOfQueue && std::ranges::none_of(kind.queued, loading);
}

}  // namespace

Kind& KindTable::Named(std::string_view name) {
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

std::vector<std::string> KindTable::NamesWithRetries() const {
  std::vector<std::string> names;
  for (const auto& [name, kind] : kinds_) {
    if (kind.stats->retrying.Get() > 0) names.push_back(name);
  }
  return names;
}

void KindTable::ForgetUnused() {
  if (forgetting_) return;
  for (auto& [name, kind] : kinds_) {
    kind.leaving = CanGo(kind);
    forgetting_ |= kind.leaving;
  }
  if (!forgetting_) return;
  // Behind whatever waits for a commit in order to count one of their jobs.
  context_.committer.WhenDurable([this] {
    forgetting_ = false;
    for (auto& [name, kind] : kinds_) kind.leaving = kind.leaving && CanGo(kind);
    for (const std::unique_ptr<OwnedPartition>& owned : partitions_) {
      if (owned == nullptr) continue;
      absl::erase_if(owned->tallies, [](const auto& tally) { return tally.first->leaving; });
    }
    absl::erase_if(kinds_, [](const auto& kind) { return kind.second.leaving; });
  });
}

}  // namespace gyre
