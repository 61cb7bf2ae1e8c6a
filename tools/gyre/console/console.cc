#include "tools/gyre/console/console.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "services/common/text.h"

namespace gyre {
namespace {

std::string PrintableLines(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t"), text.size());
    out += Printable(text.substr(0, end));
    out += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (!out.empty() && !out.ends_with('\n')) out += '\n';
  return out;
}

}  // namespace

absl::Status Print(std::string_view text) {
  if (text.empty()) return absl::OkStatus();
  ShowProgress("");
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return FileError("cannot write to stdout");
  }
  return absl::OkStatus();
}

absl::Status PrintBytes(std::string_view bytes) {
  return isatty(STDOUT_FILENO) ? Print(PrintableLines(bytes)) : Print(bytes);
}

void Complain(std::string_view message) {
  ShowProgress("");
  for (const absl::string_view line : absl::StrSplit(std::string(message), '\n')) {
    absl::FPrintF(stderr, "gyre: %s\n", Printable({line.data(), line.size()}));
  }
}

void ShowProgress(std::string_view text) {
  static const bool on_terminal = isatty(STDERR_FILENO);
  static bool showing = false;
  if (!on_terminal || (text.empty() && !showing)) return;
  absl::FPrintF(stderr, "\r%s\x1b[K", text);
  showing = !text.empty();
}

absl::Status FileError(const std::string& what) {
  return absl::InvalidArgumentError(absl::StrCat(what, ": ", std::strerror(errno)));
}

}  // namespace gyre
