#include "services/store/sqlite/io/checked_number.h"

#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/store/format.h"

namespace gyre::sqlite {
namespace {

constexpr size_t kDigits = 20;

std::string LineOf(int64_t number) {
  const std::string digits = absl::StrCat(absl::Dec(number, absl::kZeroPad20));
  return absl::StrCat(digits, " ", absl::Hex(Checksum(digits), absl::kZeroPad16), "\n");
}

}  // namespace

void WriteCheckedNumber(const File& file, int64_t number) { file.Write(0, LineOf(number)); }

std::optional<int64_t> ReadCheckedNumber(const File& file) {
  std::string line = LineOf(0);
  line.resize(file.Read(0, line));
  int64_t number = 0;
  if (!absl::SimpleAtoi(line.substr(0, kDigits), &number) || line != LineOf(number)) return {};
  return number;
}

}  // namespace gyre::sqlite
