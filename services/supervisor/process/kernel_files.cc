#include "services/supervisor/process/kernel_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "kernel/clock.h"
#include "services/common/text.h"
#include "services/node/descriptors.h"
#include "services/plugins/copy.h"

namespace gyre {

absl::StatusOr<std::shared_ptr<const KernelFiles>> KernelFiles::Open(
    const std::string& program, const internal::KernelConfig& config) {
  auto files = std::make_shared<KernelFiles>();
  files->opened_ns_ = MonotonicNs();
  files->path_ = program;
  const std::string name = "cannot open " + Printable(program);
  files->binary_.Reset(open(program.c_str(), O_PATH | O_CLOEXEC));
  if (!files->binary_.valid()) return absl::ErrnoToStatus(errno, name);
  for (const std::string& path : config.plugins()) {
    absl::StatusOr<Fd> copy = CopyPlugin(path, files->plugins_.size());
    if (!copy.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the plugin ", Printable(path), " ", copy.status().message()));
    }
    files->plugins_.push_back(*std::move(copy));
  }
  return files;
}

ProcessOptions KernelFiles::Command() const {
  ProcessOptions command{.argv = {path_, "kernel"}, .fds = {{kBinaryFd, binary_.get()}}};
  // The usual start goes by the path, which needs no /proc.
  if (!BinaryIsInPlace()) command.program = absl::StrCat("/proc/self/fd/", kBinaryFd);
  int number = kFirstPluginFd;
  for (const Fd& plugin : plugins_) command.fds[number++] = plugin.get();
  return command;
}

bool KernelFiles::BinaryIsInPlace() const {
  struct stat held {};
  struct stat there {};
  return fstat(binary_.get(), &held) == 0 && stat(path_.c_str(), &there) == 0 &&
         held.st_dev == there.st_dev && held.st_ino == there.st_ino;
}

}  // namespace gyre
