// The command's standard streams. Nothing is buffered here. Call from one thread at a time.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace gyre {

// Writes to stdout. The caller has made users' text Printable.
absl::Status Print(std::string_view text);

// Writes a result or a state to stdout: exactly, unless that is a terminal, where control
// characters other than line breaks and tabs are escaped and the last line is ended.
absl::Status PrintBytes(std::string_view bytes);

// Writes each line of `message` to stderr, escaped, after "gyre: ".
void Complain(std::string_view message);

// Shows `text` on the last line of stderr until anything else is written. Empty text clears it.
// Does nothing unless stderr is a terminal.
void ShowProgress(std::string_view text);

// The error for a system call on the user's files that has just failed: "`what`: errno's text".
absl::Status FileError(const std::string& what);

}  // namespace gyre
