#include "services/supervisor/host/store_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/text.h"

namespace gyre {
namespace {

using std::filesystem::path;

constexpr absl::Duration kRetryEvery = absl::Milliseconds(10);
// A supervisor that has just been sent SIGKILL still looks alive for a moment.
constexpr int kTriesAgainstSupervisor = 30;
// A killed kernel first has to come back from the disk.
constexpr int kTriesAgainstKernels = 3000;

Fd OpenFolder(const path& folder) {
  return Fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// Leaves the cause in errno. Only the owner gets in, since payloads are stored as they were sent.
bool CreateFolders(const path& folder) {
  path parent = folder.is_absolute() ? "/" : ".";
  for (const path& step : folder.relative_path()) {
    if (mkdir((parent / step).c_str(), 0700) == 0) {
      // Or a power cut could take the folder, with every job that was flushed into it.
      const Fd above = OpenFolder(parent);
      if (above.valid() && fsync(above.get()) != 0) return false;
    } else if (errno != EEXIST) {
      return false;
    }
    parent /= step;
  }
  return true;
}

bool SupervisorIsPresent(const Fd& folder) {
  struct flock probe = {.l_type = F_WRLCK};
  return fcntl(folder.get(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

}  // namespace

absl::StatusOr<StoreLock> LockStore(const path& folder) {
  const std::string name = absl::StrCat("the store \"", Printable(folder.string()), "\"");
  if (!CreateFolders(folder)) return absl::ErrnoToStatus(errno, "cannot create " + name);
  StoreLock lock = {OpenFolder(folder), OpenFolder(folder)};
  if (!lock.fence.valid() || !lock.presence.valid()) {
    return absl::ErrnoToStatus(errno, "cannot open " + name);
  }
  for (int tries = 1; flock(lock.fence.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, "cannot lock " + name);
    if (tries >= kTriesAgainstSupervisor && SupervisorIsPresent(lock.presence)) {
      return absl::FailedPreconditionError(
          name + " is in use by another gyre server: stop that one, or choose another --store");
    }
    if (tries >= kTriesAgainstKernels) {
      return absl::FailedPreconditionError(
          name + " is in use by a process that outlived its server: `fuser` can name it");
    }
    absl::SleepFor(kRetryEvery);
  }
  struct flock mark = {.l_type = F_RDLCK};
  if (fcntl(lock.presence.get(), F_OFD_SETLK, &mark) != 0) {
    return absl::ErrnoToStatus(errno, "cannot lock " + name);
  }
  return lock;
}

}  // namespace gyre
