#include "services/store/sqlite/io/files.h"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/store/error.h"

namespace gyre::sqlite {

void RemoveDatabase(const fs::path& database) {
  for (const auto& beside : {LogOf, LogIndexOf, ChecksumsOf, PositionOf}) {
    fs::remove(beside(database));
  }
  fs::remove(database);
}

void ThrowErrno(const fs::path& path) {
  throw StoreError(absl::StrCat(path.string(), ": ", std::generic_category().message(errno)));
}

void ThrowDamaged(const fs::path& path, std::string_view how) {
  throw StoreError(absl::StrCat(path.string(), " is damaged: ", std::string(how),
                                ". Restore the store from a backup. If there is none, copy its "
                                "folder, and `gyre verify --accept-loss` keeps what is left"),
                   absl::StatusCode::kDataLoss);
}

void RequireContent(const fs::path& path) {
  if (!fs::exists(path)) ThrowDamaged(path, "it is missing");
  if (fs::file_size(path) == 0) ThrowDamaged(path, "it is empty");
}

File::File(fs::path path, int flags, mode_t mode)
    : path_(std::move(path)), fd_(open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (!fd_.valid()) ThrowErrno(path_);
}

size_t File::Read(off_t offset, std::span<char> buffer) const {
  const ssize_t count = pread(fd(), buffer.data(), buffer.size(), offset);
  if (count < 0) ThrowErrno(path_);
  return count;
}

void File::Write(off_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd(), bytes.data(), bytes.size(), offset);
    if (count < 0) ThrowErrno(path_);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void File::Sync() const {
  if (fsync(fd()) != 0) ThrowErrno(path_);
}

void RewriteLog(const fs::path& database) {
  if (!fs::exists(LogOf(database))) return;
  const File log(LogOf(database), O_RDWR);
  std::string buffer(size_t{1} << 20, '\0');
  off_t offset = 0;
  while (const size_t count = log.Read(offset, buffer)) {
    log.Write(offset, {buffer.data(), count});
    offset += static_cast<off_t>(count);
  }
  log.Sync();
}

File WriteLock::Open(const fs::path& folder) {
  return File(folder / "write.lock", O_RDWR | O_CREAT, 0600);
}

WriteLock::WriteLock(const File& file) : fd_(file.fd()) {
  while (flock(fd_, LOCK_EX) != 0) {
    if (errno != EINTR) ThrowErrno(file.path());
  }
}

// Closing the file would not do it, if a child process has just been forked.
WriteLock::~WriteLock() { flock(fd_, LOCK_UN); }

}  // namespace gyre::sqlite
