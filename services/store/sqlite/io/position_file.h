// How many commits a database is known to have had, kept outside it.
//
// SQLite takes any fault in its log for a write that a power cut tore, and drops the rest of the
// log in silence. This file tells the two apart. It is written after each commit's flush and is not
// flushed itself, so a power cut can leave it torn or behind the database, but never ahead.
#pragma once

#include <cstdint>

#include "services/store/sqlite/io/files.h"

namespace gyre::sqlite {

// Used by one thread at a time. It throws StoreError.
class PositionFile {
 public:
  // Flushes the file, but not its folder.
  static void Create(const fs::path& database, uint64_t position);

  explicit PositionFile(const fs::path& database);

  void Write(uint64_t position) const;
  // Throws if the database, whose last commit is `reached`, has lost any. Otherwise returns whether
  // all of them are known to have been flushed. Nothing may write meanwhile.
  bool Check(uint64_t reached) const;

 private:
  const fs::path database_;
  const File file_;
};

}  // namespace gyre::sqlite
