// One kernel's way to change the shared tables.
#pragma once

#include "absl/functional/function_ref.h"
#include "services/store/sqlite/io/database.h"
#include "services/store/sqlite/io/files.h"
#include "services/store/sqlite/io/position_file.h"

namespace gyre::sqlite {

// Used by one thread at a time. It throws StoreError.
class TableWriter {
 public:
  // Checks that the tables have lost no commit, and that every one that they show is on the disk.
  TableWriter(const fs::path& folder, const WriteLock& lock);

  // Runs `write` as one transaction, which is on the disk when this returns.
  void Write(const WriteLock& lock, absl::FunctionRef<void()> write);

  // For reads, and for what Write runs.
  Database& database() { return database_; }

 private:
  Database database_;
  const PositionFile position_;
};

// How many transactions the tables have had.
inline uint64_t PositionOfTables(Database& tables) {
  return tables.Integer("SELECT position FROM totals");
}

}  // namespace gyre::sqlite
