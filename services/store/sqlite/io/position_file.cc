#include "services/store/sqlite/io/position_file.h"

#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "services/store/format.h"

namespace gyre::sqlite {
namespace {

constexpr size_t kDigits = 20;

// One line of one length, which a disk writes whole or not at all.
std::string Encode(uint64_t position) {
  const std::string digits = absl::StrCat(absl::Dec(position, absl::kZeroPad20));
  return absl::StrCat(digits, " ", absl::Hex(Checksum(digits), absl::kZeroPad16), "\n");
}

File OpenExisting(const fs::path& path) {
  RequireContent(path);
  return File(path, O_RDWR);
}

}  // namespace

void PositionFile::Create(const fs::path& database, uint64_t position) {
  const File file(PositionOf(database), O_WRONLY | O_CREAT | O_TRUNC);
  file.Write(0, Encode(position));
  file.Sync();
}

PositionFile::PositionFile(const fs::path& database)
    : database_(database), file_(OpenExisting(PositionOf(database))) {}

void PositionFile::Write(uint64_t position) const { file_.Write(0, Encode(position)); }

bool PositionFile::Check(uint64_t reached) const {
  std::string line = Encode(0);
  line.resize(file_.Read(0, line));
  uint64_t known = 0;
  if (!absl::SimpleAtoi(line.substr(0, kDigits), &known) || line != Encode(known)) {
    ThrowDamaged(file_.path(), "it does not match its checksum");
  }
  if (reached < known) {
    ThrowDamaged(database_, absl::StrFormat("it and its log, %s, end at commit %d of %d",
                                            LogOf(database_).filename().string(), reached, known));
  }
  return reached == known;
}

}  // namespace gyre::sqlite
