// What a series of journal records does to jobs' histories.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "services/common/job_id.h"

namespace gyre {

// It borrows the records' bytes, and belongs to one thread.
class HistoryChanges {
 public:
  struct Erasure {
    JobId job;
    std::string_view from;
    std::string_view to;
  };

  // Adds the next change. Returns false if it is not an encoded HistoryRow.
  [[nodiscard]] bool Add(std::string_view encoded);

  // These go first.
  std::vector<Erasure> erasures;
  // By job and key. They replace what is stored.
  absl::btree_map<std::pair<JobId, std::string_view>, std::string_view> rows;
  // Jobs that have succeeded and left rows.
  absl::flat_hash_set<JobId> archived;
  // Of the jobs that have restarted.
  absl::flat_hash_map<JobId, std::string_view> payloads;

 private:
  // Jobs that have no row in the tables.
  absl::flat_hash_set<JobId> unstored_;
};

}  // namespace gyre
