// A number and its checksum, as a file's one line. The line has one length, so it can be written in
// place.
#pragma once

#include <cstdint>
#include <optional>

#include "services/store/sqlite/io/files.h"

namespace gyre::sqlite {

// These throw as File does.
void WriteCheckedNumber(const File& file, int64_t number);
// Nothing if the line is damaged.
std::optional<int64_t> ReadCheckedNumber(const File& file);

}  // namespace gyre::sqlite
