#include "services/security/secret_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernel/fd.h"
#include "services/common/text.h"

namespace gyre {
namespace {

constexpr size_t kMaxBytes = size_t{1} << 20;

absl::Status LastError() { return absl::UnknownError(std::generic_category().message(errno)); }

absl::StatusOr<std::string> ReadText(const std::string& path) {
  // Opening a named pipe would otherwise wait for a writer.
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!file.valid() || fstat(file.get(), &info) != 0) return LastError();
  if (!S_ISREG(info.st_mode)) return absl::UnknownError("it is not a regular file");
  std::string text;
  std::array<char, 1 << 14> piece;
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()))) {
    if (size < 0) return LastError();
    if (text.append(piece.data(), size).size() > kMaxBytes) {
      return absl::UnknownError("it is over 1 MiB");
    }
  }
  if (text.empty()) return absl::UnknownError("it is empty");
  if (absl::StrContains(text, '\0')) {
    return absl::UnknownError("it is binary or UTF-16; save it as plain text");
  }
  return text;
}

// A variable is easily given a key, or a key in base 64, in place of its file's name.
bool LooksLikeContents(const std::string& path) {
  return absl::StrContains(path, '\n') || absl::StrContains(path, "-----") ||
         path.starts_with("LS0tLS1");
}

}  // namespace

absl::StatusOr<std::string> SecretFile::Read() const {
  absl::StatusOr<std::string> text = ReadText(path);
  if (text.ok()) return text;
  if (!LooksLikeContents(path)) return Annotate(text.status());
  return absl::InvalidArgumentError(absl::StrCat(flag, " takes a file's name, not its contents"));
}

absl::Status SecretFile::Annotate(const absl::Status& fault) const {
  if (fault.ok()) return fault;
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " ", Printable(path), ": ", fault.message()));
}

}  // namespace gyre
