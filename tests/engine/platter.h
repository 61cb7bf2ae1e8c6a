// A model of what a disk holds under one folder, for tests of crashes and power cuts.
//
// The program that links it defines pwrite, fsync and the calls that change a folder, which SQLite
// and the store then use in place of the C library's.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "kernel/fd.h"

namespace gyre {

// What a restart finds, and how many jobs had been acknowledged by then.
struct Wreck {
  // Replaces all that `folder` has.
  void Restore(const std::filesystem::path& folder) const;

  // The bytes belong to the platter.
  std::map<std::string, const std::string*> files;
  int64_t acknowledged = 0;
};

// One may be watching at a time, on one thread. What the folder has at first is on the disk.
class Platter {
 public:
  explicit Platter(std::filesystem::path folder);
  Platter(const Platter&) = delete;
  Platter& operator=(const Platter&) = delete;
  ~Platter() { StopWatching(); }

  void StopWatching();

  // Adds the wrecks that a power cut could leave now: with none of what has not been flushed, with
  // only the folder's changes, with some blocks or some sectors of each file, and with all but the
  // end of the last write, which is missing or is garbage.
  void CutPower();

  // For the calls that it defines.
  void BeforeChange();
  void Wrote(int fd, off_t offset, size_t size);
  int Flush(int fd);

  int64_t acknowledged = 0;
  int flushes = 0;
  // That flush fails as it does on Linux: its blocks stay in the cache and are never tried again.
  int failing_flush = -1;
  bool cut_power_at_flushes = false;
  // Adds what a killed process would leave.
  bool kill_at_changes = false;
  std::vector<Wreck> wrecks;

 private:
  using Names = std::map<std::string, ino_t>;

  static constexpr off_t kBlockBytes = 4096;

  // What becomes of the writes that have not been flushed.
  struct Fate {
    // How many in four pieces of this size reach the disk.
    unsigned quarters = 4;
    size_t piece_bytes = kBlockBytes;
    // From a random byte of the last write on.
    enum class Tear { kNone, kMissing, kGarbage } tear = Tear::kNone;
  };

  struct File {
    Fd fd;  // Or a later file could be given its inode.
    std::string on_disk;
    std::set<off_t> dirty_blocks;
    // Of the last write, unless it has been flushed.
    size_t last_start = 0;
    size_t last_end = 0;
  };

  Names CurrentNames();
  std::string Written(const File& file, const Fate& fate);
  void AddWreck(const Names& names, const Fate& fate);

  const std::filesystem::path folder_;
  Names names_;
  std::map<ino_t, File> files_;
  std::set<std::string> contents_;
  std::minstd_rand random_{1};
};

}  // namespace gyre
