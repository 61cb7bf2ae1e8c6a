// The kinds that are in memory. One is there from when it is first named until nothing uses it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "services/engine/commit/context.h"
#include "services/engine/state/model.h"

namespace gyre {

class KindTable {
 public:
  KindTable(Context& context, OwnedPartitions& partitions)
      : context_(context), partitions_(partitions) {}

  // It takes no room in the registry until it has an unfinished job or a worker.
  Kind& Named(std::string_view name);
  // If not, nothing of that kind is in memory.
  bool Knows(const std::string& kind) const { return kinds_.contains(kind); }
  std::vector<std::string> NamesWithRetries() const;
  void ForEach(absl::FunctionRef<void(Kind&)> visit);

  // What has been set for a kind while the server runs, or null.
  void SetSettings(const std::string& name, const v1::KindSettings* settings);

  void ForgetUnused();

 private:
  Policy PolicyOf(const std::string& name) const;

  Context& context_;
  OwnedPartitions& partitions_;
  absl::node_hash_map<std::string, Kind> kinds_;
  absl::flat_hash_map<std::string, v1::KindSettings> settings_;
  bool forgetting_ = false;
};

}  // namespace gyre
