// A checksum for each page of a database, in a file beside it. They cover what no record's own
// checksum could: the keys and indexes by which records are found.
//
// They are apart from the pages because SQLite makes room inside a page only by rewriting the whole
// database. The two files still need no atomic write. Only a checkpoint writes them, and until it
// has flushed both, the pages that it wrote are read from the log.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"
#include "services/store/sqlite/io/files.h"

namespace gyre::sqlite {

// Used by one thread at a time. It throws StoreError. Pages count from 0.
class PageChecksums {
 public:
  // `flags` are open's.
  PageChecksums(const fs::path& database, int flags);

  bool Matches(uint64_t page, std::string_view bytes) const;
  void Write(uint64_t page, std::string_view bytes) const;
  void Truncate(uint64_t pages) const;
  void Sync() const { file_.Sync(); }
  uint64_t pages() const;

  [[noreturn]] static void ThrowMismatch(const fs::path& database, uint64_t page);

 private:
  const File file_;
};

// These two read the database's file directly, so this process must not have it open in SQLite,
// whose locks closing it would release.

// Takes the pages as they are, and flushes their checksums. The log must be empty.
void WritePageChecksums(const fs::path& database);

// Throws for the first page that is damaged. Returns false if `limit` passed before it had seen
// all.
bool CheckPages(const fs::path& database, absl::Duration limit);

}  // namespace gyre::sqlite
