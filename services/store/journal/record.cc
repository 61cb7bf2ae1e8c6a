#include "services/store/journal/record.h"

#include "absl/strings/str_cat.h"

namespace gyre {
namespace {

uint64_t ChecksumOf(const JournalRecord& record) {
  const std::string header =
      absl::StrCat(record.incarnation, " ", record.position, " ", record.format);
  return Checksum(record.commit, Checksum(header));
}

}  // namespace

JournalRecord JournalRecord::Of(uint64_t incarnation, uint64_t position, std::string_view commit) {
  JournalRecord record{.incarnation = incarnation, .position = position, .commit = commit};
  record.checksum = ChecksumOf(record);
  return record;
}

std::string JournalRecord::AddTo(NetEffect& effect, uint64_t expected_position) const {
  if (position != expected_position) {
    return absl::StrCat("commit ", expected_position, " is missing");
  }
  if (checksum != (format == 1 ? 0 : ChecksumOf(*this))) {
    return absl::StrCat("commit ", position, " does not match its checksum");
  }
  if (format > kFormat) throw NewerFormat("a commit in the store", format);
  if (!effect.Add(commit)) return absl::StrCat("commit ", position, " cannot be decoded");
  return "";
}

}  // namespace gyre
