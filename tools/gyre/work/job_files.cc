#include "tools/gyre/work/job_files.h"

#include <sys/stat.h>

#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "services/common/duration.h"
#include "services/common/text.h"
#include "services/json/job_line.h"
#include "services/sdk/internal/errors.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/console/input.h"

namespace gyre {
namespace {

// Of follow-ups, and of events.
constexpr size_t kMaxLines = 10'000;
// Beyond the largest payload; a message to the server has no room for more.
constexpr size_t kFollowUpBytes = size_t{16} << 20;
constexpr size_t kMaxDurationBytes = 1024;

template <typename... Pieces>
absl::Status Fault(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

}  // namespace

std::vector<std::string> JobFiles::Variables() const {
  std::vector<std::string> variables;
  for (const File& file : {kState, kFollowUps, kEvents, kRetryAfter, kSnooze}) {
    variables.push_back(absl::StrCat(file.variable, "=", (folder_ / file.name).string()));
  }
  return variables;
}

absl::Status JobFiles::Create(std::string_view state) const {
  if (mkdir(folder_.c_str(), S_IRWXU) != 0) return FileError("cannot make " + folder_.string());
  const std::filesystem::path path = folder_ / kState.name;
  std::ofstream file(path, std::ios::binary);
  file << state;
  file.close();
  if (!file || chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0) {
    return FileError("cannot write " + path.string());
  }
  return absl::OkStatus();
}

void JobFiles::Remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

absl::Status JobFiles::ReadEffects(std::string_view old_state, v1::Success& success) const {
  // Or else whatever cleared TMPDIR would seem to have deleted the state.
  if (access(folder_.c_str(), F_OK) != 0) return Fault("the folder of GYRE_STATE_FILE has gone");
  absl::StatusOr<std::string> state = Read(kState, max_bytes_);
  if (!state.ok()) return state.status();
  if (*state != old_state) success.set_state(*std::move(state));

  const auto follow_ups = ReadLines(kFollowUps, max_bytes_ + kFollowUpBytes);
  if (!follow_ups.ok()) return follow_ups.status();
  for (const auto& [number, line] : *follow_ups) {
    const absl::Status parsed = ParseJobLine(line, *success.add_follow_ups());
    if (!parsed.ok()) return Fault(kFollowUps.variable, ", line ", number, ": ", parsed.message());
  }

  const auto events = ReadLines(kEvents, max_bytes_ + 2 * kMaxLines);
  if (!events.ok()) return events.status();
  for (const auto& [number, line] : *events) success.add_events(line);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<absl::Duration>> JobFiles::ReadRetryAfter() const {
  absl::StatusOr<std::string> text = Read(kRetryAfter, kMaxDurationBytes);
  if (!text.ok()) return text.status();
  absl::StripAsciiWhitespace(&*text);
  if (text->empty()) return std::nullopt;
  const absl::StatusOr<absl::Duration> delay = ParseDuration(*text);
  if (!delay.ok()) return Fault(kRetryAfter.variable, ": ", delay.status().message());
  return *delay;
}

absl::Status JobFiles::SnoozeOr(const std::string& error) const {
  const auto fault = [&error](const auto&... pieces) { return Fault(error, "\n", pieces...); };
  const absl::StatusOr<std::string> text = Read(kSnooze, kMaxDurationBytes);
  if (!text.ok()) return fault(text.status().message());
  const std::vector<std::string> words =
      absl::StrSplit(*text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (words.empty()) return absl::UnknownError(error);
  const absl::StatusOr<absl::Duration> delay = ParseDuration(words[0]);
  if (!delay.ok()) return fault(kSnooze.variable, ": ", delay.status().message());
  const std::string scope_name =
      words.size() == 1 ? "job" : absl::StrJoin(words.begin() + 1, words.end(), " ");
  const std::optional<SnoozeScope> scope = ParseSnoozeScope(scope_name);
  if (scope.has_value()) return Snooze(*delay, *scope);
  return fault(kSnooze.variable, ": ", Quoted(scope_name),
               " is not a scope; write job, group or kind");
}

absl::StatusOr<std::string> JobFiles::Read(const File& file, size_t max_bytes) const {
  const std::string path = folder_ / file.name;
  std::string bytes;
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 && errno == ENOENT) return bytes;
  // Opening a named pipe would wait for ever.
  if (!S_ISREG(info.st_mode)) return Fault(file.variable, " is not a regular file");
  absl::Status read = ReadInput(path, [&](std::string_view piece) {
    bytes += piece;
    if (bytes.size() <= max_bytes) return absl::OkStatus();
    return Fault(file.variable, " is over the limit of ", max_bytes, " bytes");
  });
  if (!read.ok()) return read;
  return bytes;
}

absl::StatusOr<std::vector<std::pair<size_t, std::string>>> JobFiles::ReadLines(
    const File& file, size_t max_bytes) const {
  const absl::StatusOr<std::string> text = Read(file, max_bytes);
  if (!text.ok()) return text.status();
  std::vector<std::pair<size_t, std::string>> lines;
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(*text, '\n')) {
    ++number;
    line = absl::StripSuffix(absl::StripPrefix(line, "\xef\xbb\xbf"), "\r");
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    if (lines.size() == kMaxLines) {
      return Fault(file.variable, " is over the limit of ", kMaxLines, " lines");
    }
    lines.emplace_back(number, line);
  }
  return lines;
}

}  // namespace gyre
