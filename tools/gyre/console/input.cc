#include "tools/gyre/console/input.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "kernel/fd.h"
#include "services/common/text.h"
#include "tools/gyre/console/console.h"

namespace gyre {

std::string InputName(const std::string& path) { return path == "-" ? "stdin" : Printable(path); }

absl::Status ReadInput(const std::string& path,
                       const std::function<absl::Status(std::string_view)>& take) {
  const std::string failure = "cannot read " + InputName(path);
  const Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return FileError(failure);
  std::array<char, 1 << 16> piece;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()));
    if (size < 0) return FileError(failure);
    if (size == 0) return absl::OkStatus();
    if (absl::Status status = take({piece.data(), static_cast<size_t>(size)}); !status.ok()) {
      return status;
    }
  }
}

}  // namespace gyre
