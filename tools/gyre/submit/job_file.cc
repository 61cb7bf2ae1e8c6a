#include "tools/gyre/submit/job_file.h"

#include "absl/strings/str_cat.h"
#include "services/json/job_line.h"
#include "tools/gyre/console/input.h"

namespace gyre {
namespace {

// Room for the largest payload in base64.
constexpr size_t kMaxLineBytes = size_t{128} << 20;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

}  // namespace

absl::StatusOr<JobFile> JobFile::Read(const std::string& path) {
  JobFile file(InputName(path));
  v1::JobSpec scratch;
  std::string text;
  size_t line = 1;
  absl::Status status = ReadInput(path, [&](std::string_view piece) {
    for (size_t end = 0; (end = piece.find('\n')) != std::string_view::npos;) {
      text += piece.substr(0, end);
      if (absl::Status added = file.Add(text, line++, scratch); !added.ok()) return added;
      text.clear();
      piece.remove_prefix(end + 1);
    }
    text += piece;
    if (text.size() <= kMaxLineBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(file.WhereLine(line) + ": is over the limit of 128 MiB");
  });
  if (status.ok()) status = file.Add(text, line, scratch);
  if (!status.ok()) return status;
  return file;
}

void JobFile::Get(size_t index, v1::JobSpec& job) const {
  const size_t start = index == 0 ? 0 : entries_[index - 1].end;
  job.ParseFromArray(encoded_.data() + start, static_cast<int>(entries_[index].end - start));
}

absl::Status JobFile::Add(std::string_view text, size_t line, v1::JobSpec& scratch) {
  // Files that were joined end to end have a mark on later lines too.
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find_first_not_of(" \t\r") == std::string_view::npos) return absl::OkStatus();
  if (const absl::Status status = ParseJobLine(text, scratch); !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(WhereLine(line), ": ", status.message()));
  }
  if (scratch.payload().size() > largest_payload_) {
    largest_payload_ = scratch.payload().size();
    largest_index_ = size();
  }
  scratch.AppendToString(&encoded_);
  entries_.push_back({.end = encoded_.size(), .line = line});
  return absl::OkStatus();
}

std::string JobFile::WhereLine(size_t line) const { return absl::StrCat(name_, ", line ", line); }

}  // namespace gyre
