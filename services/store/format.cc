#include "services/store/format.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "services/store/net_effect.h"

namespace gyre {
namespace {

uint64_t ChecksumOf(const JournalRecord& record) {
  const std::string header =
      absl::StrCat(record.incarnation, " ", record.position, " ", record.format);
  return Checksum(record.commit, Checksum(header));
}

}  // namespace

StoreError NewerFormat(std::string_view what, uint64_t format) {
  return StoreError(
      absl::StrCat(std::string(what), " has format ", format, ", which is newer than the format ",
                   kFormat, " that this gyre reads; upgrade gyre"),
      absl::StatusCode::kFailedPrecondition);
}

StoreError OlderFormat(std::string_view what, uint64_t format) {
  return StoreError(
      absl::StrCat(std::string(what), " has format ", format, ", and this gyre needs format ",
                   kFormat, "; stop the server and start it with this gyre, which migrates it"),
      absl::StatusCode::kFailedPrecondition);
}

uint64_t Checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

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
