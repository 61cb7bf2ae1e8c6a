#include "tools/gyre/work/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "tools/gyre/console/console.h"

namespace gyre {
namespace {

constexpr std::string_view kPrefix = "gyre-work.";
constexpr std::string_view kRandomPart = "XXXXXX";
constexpr int kTries = 10;

// Invalid unless the folder is this user's, is private, and was not locked.
Fd Lock(const std::filesystem::path& path) {
  Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat info {};
  const bool locked = folder.valid() && flock(folder.get(), LOCK_EX | LOCK_NB) == 0 &&
                      lstat(path.c_str(), &info) == 0 && info.st_uid == geteuid() &&
                      (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  return locked ? std::move(folder) : Fd();
}

void RemoveAbandoned(const std::filesystem::path& parent) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(parent, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kRandomPart.size()) continue;
    if (const Fd lock = Lock(entry); lock.valid()) std::filesystem::remove_all(entry, ignored);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scratch>> Scratch::Create() {
  const char* const variable = std::getenv("TMPDIR");
  std::error_code ignored;
  // Absolute, since a command may change its folder.
  const std::filesystem::path parent = std::filesystem::absolute(
      variable != nullptr && *variable != '\0' ? variable : "/tmp", ignored);
  RemoveAbandoned(parent);
  // Another worker that is starting may take the folder for abandoned before it is locked.
  for (int tries = 0; tries < kTries; ++tries) {
    std::string path = (parent / kPrefix).concat(kRandomPart);
    if (mkdtemp(path.data()) == nullptr) break;
    if (Fd lock = Lock(path); lock.valid()) return std::make_unique<Scratch>(path, std::move(lock));
  }
  return FileError("cannot make a private folder in " + parent.string() + " (TMPDIR)");
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace gyre
