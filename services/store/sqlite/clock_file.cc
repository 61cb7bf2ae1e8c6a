#include "services/store/sqlite/clock_file.h"

#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/store/error.h"
#include "services/store/sqlite/format_file.h"
#include "services/store/sqlite/io/checked_number.h"

namespace gyre {
namespace sqlite {
namespace {

void WriteOffset(const fs::path& folder, absl::Duration offset) {
  const File file(folder / absl::StrCat(kClockFile, "-new"), O_WRONLY | O_CREAT | O_TRUNC);
  WriteCheckedNumber(file, absl::ToInt64Microseconds(offset));
  file.Sync();
  fs::rename(file.path(), folder / kClockFile);
  File(folder).Sync();
}

absl::Duration ReadOffset(const fs::path& folder) {
  const File file(folder / kClockFile);
  const std::optional<int64_t> offset_us = ReadCheckedNumber(file);
  if (!offset_us.has_value()) {
    throw StoreError(absl::StrCat(Printable(file.path().string()),
                                  " is damaged, so the test clock's time is lost: restore the "
                                  "store from a backup, or choose another --store"),
                     absl::StatusCode::kDataLoss);
  }
  return absl::Microseconds(*offset_us);
}

StoreError OtherKind(const std::string& folder, const char* why) {
  return StoreError(absl::StrCat("the store \"", Printable(folder), "\" ", why),
                    absl::StatusCode::kFailedPrecondition);
}

absl::Duration OpenClock(const std::string& name, bool test_clock) {
  const fs::path folder = fs::absolute(name);
  const bool marked = fs::exists(folder / kClockFile);
  if (!marked && !test_clock) return absl::ZeroDuration();
  if (Examine(folder) == Contents::kNoStore) {
    // The mark comes before the store, so one that is here is from a start that was cut short.
    if (test_clock) WriteOffset(folder, absl::ZeroDuration());
    if (!test_clock) fs::remove(folder / kClockFile);
    return absl::ZeroDuration();
  }
  if (!marked) {
    throw OtherKind(name,
                    "was made without --test-clock, and moving its clock would run and expire real "
                    "jobs early: give the test server a new --store");
  }
  if (!test_clock) {
    throw OtherKind(name,
                    "was made with --test-clock, so its dates may be in the future: add "
                    "--test-clock, or choose another --store");
  }
  return ReadOffset(folder);
}

}  // namespace
}  // namespace sqlite

absl::StatusOr<absl::Duration> OpenClockFile(const std::string& folder, bool test_clock) {
  return CatchStoreErrors([&] { return sqlite::OpenClock(folder, test_clock); });
}

absl::Status WriteClockFile(const std::string& folder, absl::Duration offset) {
  return CatchStoreErrors([&] { sqlite::WriteOffset(folder, offset); });
}

}  // namespace gyre
