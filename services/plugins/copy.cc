#include "services/plugins/copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace gyre {
namespace {

constexpr size_t kMaxNameBytes = 200;
constexpr size_t kCopyBytes = size_t{1} << 30;

absl::Status LastError(const char* what) {
  return absl::InvalidArgumentError(
      absl::StrCat(what, ": ", std::generic_category().message(errno)));
}

}  // namespace

absl::StatusOr<Fd> CopyPlugin(const std::string& path, size_t number) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat info {};
  if (!file.valid() || fstat(file.get(), &info) != 0) return LastError("cannot be read");
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError("is not a file");

  // A stall's stack finds the copy by this name, so no two plugins may share it.
  const std::string name =
      absl::StrCat(number, ":", path.substr(path.rfind('/') + 1, kMaxNameBytes));
  Fd copy(memfd_create(name.c_str(), MFD_CLOEXEC));
  ssize_t copied = copy.valid() ? 1 : -1;
  while (copied > 0) copied = sendfile(copy.get(), file.get(), nullptr, kCopyBytes);
  if (copied < 0) return LastError("cannot be copied into memory");
  return copy;
}

}  // namespace gyre
