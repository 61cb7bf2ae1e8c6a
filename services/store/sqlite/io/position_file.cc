#include "services/store/sqlite/io/position_file.h"

#include <optional>

#include "absl/strings/str_format.h"
#include "services/store/sqlite/io/checked_number.h"

namespace gyre::sqlite {
namespace {

File OpenExisting(const fs::path& path) {
  RequireContent(path);
  return File(path, O_RDWR);
}

}  // namespace

void PositionFile::Create(const fs::path& database, uint64_t position) {
  const File file(PositionOf(database), O_WRONLY | O_CREAT | O_TRUNC);
  WriteCheckedNumber(file, position);
  file.Sync();
}

PositionFile::PositionFile(const fs::path& database)
    : database_(database), file_(OpenExisting(PositionOf(database))) {}

void PositionFile::Write(uint64_t position) const { WriteCheckedNumber(file_, position); }

bool PositionFile::Check(uint64_t reached) const {
  const std::optional<int64_t> stored = ReadCheckedNumber(file_);
  // A power cut has torn it, and so nothing is known.
  if (!stored.has_value()) return false;
  const auto known = static_cast<uint64_t>(*stored);
  if (reached < known) {
    ThrowDamaged(database_, absl::StrFormat("it and its log, %s, end at commit %d of %d",
                                            LogOf(database_).filename().string(), reached, known));
  }
  return reached == known;
}

}  // namespace gyre::sqlite
