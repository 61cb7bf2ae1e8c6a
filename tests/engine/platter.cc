#include "tests/engine/platter.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <utility>

namespace gyre {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSectorBytes = 512;

Platter* watching = nullptr;

struct stat StatusOf(int fd) {
  struct stat status {};
  fstat(fd, &status);
  return status;
}

std::string Cached(const Fd& fd) {
  std::string bytes(StatusOf(fd.get()).st_size, '\0');
  bytes.resize(pread(fd.get(), bytes.data(), bytes.size(), 0));
  return bytes;
}

void BeforeChange() {
  if (watching != nullptr) watching->BeforeChange();
}

}  // namespace

void Wreck::Restore(const fs::path& folder) const {
  fs::remove_all(folder);
  fs::create_directory(folder);
  for (const auto& [name, bytes] : files) std::ofstream(folder / name) << *bytes;
}

Platter::Platter(fs::path folder) : folder_(std::move(folder)) {
  names_ = CurrentNames();
  for (auto& [inode, file] : files_) file.on_disk = Cached(file.fd);
  watching = this;
}

void Platter::StopWatching() {
  if (watching == this) watching = nullptr;
}

void Platter::CutPower() {
  const Names current = CurrentNames();
  AddWreck(names_, {.quarters = 0});
  for (const unsigned quarters : {0, 2, 3}) AddWreck(current, {.quarters = quarters});
  AddWreck(current, {.quarters = 3, .piece_bytes = kSectorBytes});
  AddWreck(current, {.tear = Fate::Tear::kMissing});
  AddWreck(current, {.tear = Fate::Tear::kGarbage});
}

void Platter::BeforeChange() {
  if (kill_at_changes) AddWreck(CurrentNames(), {});
}

void Platter::Wrote(int fd, off_t offset, size_t size) {
  CurrentNames();
  const auto file = files_.find(StatusOf(fd).st_ino);
  if (file == files_.end()) return;
  const off_t end = offset + static_cast<off_t>(size);
  file->second.last_start = offset;
  file->second.last_end = end;
  for (off_t block = offset / kBlockBytes; block * kBlockBytes < end; ++block) {
    file->second.dirty_blocks.insert(block);
  }
}

int Platter::Flush(int fd) {
  if (cut_power_at_flushes) CutPower();
  const bool fails = flushes++ == failing_flush;
  const Names current = CurrentNames();
  if (const struct stat status = StatusOf(fd); S_ISDIR(status.st_mode)) {
    if (!fails) names_ = current;
  } else {
    File& file = files_.at(status.st_ino);
    if (!fails) file.on_disk = Written(file, {});
    file.dirty_blocks.clear();
    file.last_end = 0;
  }
  errno = EIO;
  return fails ? -1 : 0;
}

Platter::Names Platter::CurrentNames() {
  Names names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    struct stat status {};
    stat(entry.path().c_str(), &status);
    names[entry.path().filename()] = status.st_ino;
    File& file = files_[status.st_ino];
    if (!file.fd.valid()) file.fd = Fd(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
  }
  return names;
}

std::string Platter::Written(const File& file, const Fate& fate) {
  std::string bytes = file.on_disk;
  if (fate.quarters == 0) return bytes;
  const std::string cached = Cached(file.fd);
  bytes.resize(cached.size());
  for (const off_t block : file.dirty_blocks) {
    const size_t end = std::min<size_t>((block + 1) * kBlockBytes, cached.size());
    for (size_t start = block * kBlockBytes; start < end; start += fate.piece_bytes) {
      if (random_() % 4 >= fate.quarters) continue;
      bytes.replace(start, fate.piece_bytes, cached, start, fate.piece_bytes);
    }
  }
  const size_t end = std::min(file.last_end, bytes.size());
  if (fate.tear == Fate::Tear::kNone || end <= file.last_start) return bytes;
  for (size_t at = file.last_start + random_() % (end - file.last_start); at < end; ++at) {
    const char before = at < file.on_disk.size() ? file.on_disk[at] : '\0';
    // SQLite counts on this too: the disk spoils no byte that the write would have left as it was.
    if (bytes[at] == before) continue;
    bytes[at] = fate.tear == Fate::Tear::kGarbage ? static_cast<char>(random_()) : before;
  }
  return bytes;
}

void Platter::AddWreck(const Names& names, const Fate& fate) {
  Wreck wreck{.acknowledged = acknowledged};
  for (const auto& [name, inode] : names) {
    // SQLite makes its index of a log anew.
    if (name.ends_with("-shm")) continue;
    wreck.files[name] = &*contents_.insert(Written(files_.at(inode), fate)).first;
  }
  const auto same = [&wreck](const Wreck& other) {
    return other.files == wreck.files && other.acknowledged == wreck.acknowledged;
  };
  if (std::ranges::none_of(wrecks, same)) wrecks.push_back(std::move(wreck));
}

}  // namespace gyre

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" {

int fsync(int fd) {
  return gyre::watching == nullptr ? static_cast<int>(syscall(SYS_fsync, fd))
                                   : gyre::watching->Flush(fd);
}
int fdatasync(int fd) { return fsync(fd); }

ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  gyre::BeforeChange();
  if (gyre::watching != nullptr) gyre::watching->Wrote(fd, offset, size);
  return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t pwrite64(int fd, const void* bytes, size_t size, off_t offset) {
  return pwrite(fd, bytes, size, offset);
}

int unlink(const char* path) noexcept {
  gyre::BeforeChange();
  return unlinkat(AT_FDCWD, path, 0);
}
int remove(const char* path) noexcept {
  if (unlink(path) == 0) return 0;
  return errno == EISDIR ? rmdir(path) : -1;
}
int link(const char* from, const char* to) noexcept {
  gyre::BeforeChange();
  return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
int rename(const char* from, const char* to) noexcept {
  gyre::BeforeChange();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
