// The rows of jobs' histories. Those that have changed stay in memory until that is checkpointed,
// and hide what the tables have. The rest are read for whoever asks, and are not kept.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "services/common/prefetch.h"
#include "services/engine/state/cache.h"

namespace gyre {

class Histories {
 public:
  struct Page {
    HistoryRows rows;
    // The key to go on from, unless there are no more. Even so, the page may be empty.
    std::optional<std::string> next;
  };
  using OnPage = absl::AnyInvocable<void(absl::StatusOr<Page>)>;

  Histories(Context& context, Cache& cache) : context_(context), cache_(cache) {}

  // These commit their changes to rows. The job's progress is for the caller to commit.
  void Put(LiveJob& job, std::string key, std::string value);
  void Erase(const LiveJob& job, std::string from, std::string to);
  // The entries from a position on, with their specs.
  void EraseEntries(const LiveJob& job, uint32_t position);
  // The job is about to succeed. A short history moves into its progress.
  void Archive(LiveJob& job);
  // The job is about to be deleted.
  void Forget(const LiveJob& job);

  // Null unless the row has changed of late.
  const std::string* FindChanged(JobId job, const std::string& key) const;
  // Calls `then`, at once if the whole history is in memory. The page is good only if the job's
  // partition is still owned by then.
  void Read(const LiveJob& job, HistoryLookup lookup, OnPage then);

  void OnCheckpointed(uint64_t position);
  void Drop(Partition partition);

  // Before a change to the job's history.
  void Prefetch(JobId job) const { PrefetchKey(changes_, job); }

 private:
  struct Row {
    std::string value;
    uint64_t changed_at = 0;
  };

  // Rows in memory are newer than any erasure that covers them.
  struct Erasure {
    std::string from;
    std::string to;
    uint64_t changed_at = 0;
  };

  struct Changes {
    absl::btree_map<std::string, Row> rows;
    std::vector<Erasure> erasures;
    size_t bytes = 0;
    // The job has no other row.
    bool whole = false;
    uint64_t changed_at = 0;
    uint64_t trimmed_through = 0;
  };

  Changes& Touch(JobId job);
  void Count(Changes& changes, size_t added, size_t removed);
  void Remove(JobId job);
  // Lays the changes over what the tables had.
  Page Merge(const HistoryLookup& lookup, HistoryRows stored, bool more) const;
  void Trim();

  Context& context_;
  Cache& cache_;
  absl::flat_hash_map<JobId, Changes> changes_;
  std::deque<std::pair<uint64_t, JobId>> changed_;  // By commit.
  uint64_t checkpointed_ = 0;
  Part trimmer_{context_.engine, [this] { Trim(); }};
};

}  // namespace gyre
