// An incarnation's journal. It is a database of its own, so a commit never waits for a checkpoint,
// or for another kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/format.h"
#include "services/store/journal/net_effect.h"
#include "services/store/journal/record.h"
#include "services/store/sqlite/io/database.h"
#include "services/store/sqlite/io/position_file.h"

namespace gyre::sqlite {

// The journals that the shared tables know of: by incarnation, how far each has been checkpointed.
using JournalList = absl::btree_map<uint64_t, uint64_t>;
JournalList ListJournals(Database& tables);

fs::path JournalPath(const fs::path& folder, uint64_t incarnation);
bool HasJournalFiles(const fs::path& folder);
void RemoveJournalsBut(const fs::path& folder, const JournalList& kept);

// Creates a journal and appends to it. Used by one thread at a time.
class JournalWriter {
 public:
  JournalWriter(const fs::path& folder, uint64_t incarnation);

  // Also deletes the records through `checkpointed`.
  void Append(uint64_t position, std::string_view commit, uint64_t checkpointed);

 private:
  void ExtendLog(uint64_t position) const;

  const uint64_t incarnation_;
  Database database_;
  const PositionFile position_;
  uint64_t deleted_ = 0;
};

// Used by one thread at a time. It changes nothing.
class JournalReader {
 public:
  // Gets the effect of a run of records, and the position of the last of them.
  using RunVisitor = absl::FunctionRef<void(NetEffect&, uint64_t)>;

  JournalReader(const fs::path& folder, uint64_t incarnation, uint64_t format = kFormat);

  // Adds the records in (after, through] to `effect`, stopping early once that holds `max_bytes`.
  // Returns the position of the last one added, or `after` if there was none.
  uint64_t Read(uint64_t after, uint64_t through, size_t max_bytes, NetEffect& effect);

  // For a journal whose writer has gone: visits all the records after `after`, checks that none has
  // been lost from the end, and returns the last position.
  uint64_t ReadRest(uint64_t after, RunVisitor visit, size_t max_run_bytes = kMaxCheckpointBytes);

 private:
  const uint64_t incarnation_;
  const uint64_t format_;
  Database database_;
};

}  // namespace gyre::sqlite
