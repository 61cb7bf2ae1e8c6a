// The files of a store's folder, which docs/storage.md describes. Everything here throws
// StoreError.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "kernel/fd.h"

namespace gyre::sqlite {

namespace fs = std::filesystem;

inline constexpr char kFormatFile[] = "gyre.db";
inline constexpr char kTablesFile[] = "tables.db";

// Of the tables. Each page costs four system calls on its way through the log.
inline constexpr size_t kPageBytes = 16384;
// A log with this much in its pages is moved into its database, and is then written over.
inline constexpr size_t kLogBytes = 1000 * kPageBytes;

// The files that go with a database.
inline fs::path LogOf(fs::path database) { return database += "-wal"; }
inline fs::path LogIndexOf(fs::path database) { return database += "-shm"; }
inline fs::path ChecksumsOf(fs::path database) { return database += "-sums"; }
inline fs::path PositionOf(fs::path database) { return database += "-position"; }

// Deletes a database and whatever goes with it.
void RemoveDatabase(const fs::path& database);

[[noreturn]] void ThrowErrno(const fs::path& path);
// With the code DATA_LOSS, and with what to do next.
[[noreturn]] void ThrowDamaged(const fs::path& path, std::string_view how);
// Throws that unless the file is there and has something in it.
void RequireContent(const fs::path& path);

// An open file, for one thread at a time.
class File {
 public:
  explicit File(fs::path path, int flags = O_RDONLY, mode_t mode = 0644);

  // Returns how much it read, which is less than `buffer` holds only at the end of the file.
  size_t Read(off_t offset, std::span<char> buffer) const;
  void Write(off_t offset, std::string_view bytes) const;
  void Sync() const;

  const fs::path& path() const { return path_; }
  int fd() const { return fd_.get(); }

 private:
  fs::path path_;
  Fd fd_;
};

// When a flush fails, Linux keeps the pages in its cache and never tries them again, and SQLite
// then finds a commit there that is not on the disk. This writes a database's log over itself and
// flushes it. Nothing may write to the database meanwhile.
void RewriteLog(const fs::path& database);

// The right to write the shared tables. SQLite's own waiting is sleeping and trying again, which
// lets one busy process starve another; flock wakes a waiter at once.
class WriteLock {
 public:
  static File Open(const fs::path& folder);

  explicit WriteLock(const File& file);
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock();

 private:
  const int fd_;
};

}  // namespace gyre::sqlite
