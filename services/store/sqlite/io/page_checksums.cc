#include "services/store/sqlite/io/page_checksums.h"

#include <arpa/inet.h>
#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "services/store/format.h"

namespace gyre::sqlite {
namespace {

// Page n's is a little-endian number at n times this.
constexpr size_t kChecksumBytes = sizeof(uint64_t);

template <typename Value>
std::span<char> BytesOf(Value& value) {
  return {reinterpret_cast<char*>(&value), sizeof(value)};
}

// What lies past the end of the file reads as zeros, as it does in SQLite.
std::string_view ReadPage(const File& database, uint64_t page, std::string& buffer) {
  buffer.resize(kPageBytes);
  buffer.resize(database.Read(page * kPageBytes, buffer));
  buffer.resize(kPageBytes);
  return buffer;
}

uint64_t PagesIn(const fs::path& database) {
  return (fs::file_size(database) + kPageBytes - 1) / kPageBytes;
}

// The layout is that of https://www.sqlite.org/fileformat2.html#walformat. A frame is current if it
// has the salt of the log's header.
std::set<uint64_t> PagesInLog(const fs::path& database) {
  struct LogHeader {
    uint32_t magic, version, page_bytes, sequence;
    uint64_t salt, checksum;
  } header{};
  struct FrameHeader {
    uint32_t page, pages;
    uint64_t salt, checksum;
  } frame{};
  std::set<uint64_t> pages;
  if (!fs::exists(LogOf(database))) return pages;
  const File log(LogOf(database));
  log.Read(0, BytesOf(header));
  for (off_t offset = sizeof(header);
       log.Read(offset, BytesOf(frame)) == sizeof(frame) && frame.salt == header.salt;
       offset += sizeof(frame) + kPageBytes) {
    pages.insert(ntohl(frame.page) - 1);
  }
  return pages;
}

}  // namespace

PageChecksums::PageChecksums(const fs::path& database, int flags)
    : file_(ChecksumsOf(database), flags) {}

bool PageChecksums::Matches(uint64_t page, std::string_view bytes) const {
  uint64_t stored = 0;
  file_.Read(page * kChecksumBytes, BytesOf(stored));
  // SQLite leaves a hole for a page that was freed before it was ever written.
  if (stored == 0) return bytes.find_first_not_of('\0') == std::string_view::npos;
  return le64toh(stored) == Checksum(bytes, page);
}

void PageChecksums::Write(uint64_t page, std::string_view bytes) const {
  uint64_t checksum = htole64(Checksum(bytes, page));
  file_.Write(page * kChecksumBytes, {BytesOf(checksum).data(), kChecksumBytes});
}

void PageChecksums::Truncate(uint64_t pages) const {
  if (ftruncate(file_.fd(), pages * kChecksumBytes) != 0) ThrowErrno(file_.path());
}

uint64_t PageChecksums::pages() const { return fs::file_size(file_.path()) / kChecksumBytes; }

void PageChecksums::ThrowMismatch(const fs::path& database, uint64_t page) {
  ThrowDamaged(database, absl::StrCat("page ", page + 1, " does not match its checksum in ",
                                      ChecksumsOf(database).filename().string()));
}

void WritePageChecksums(const fs::path& database) {
  const File file(database);
  const PageChecksums checksums(database, O_WRONLY | O_CREAT | O_TRUNC);
  std::string buffer;
  for (uint64_t page = 0, pages = PagesIn(database); page < pages; ++page) {
    checksums.Write(page, ReadPage(file, page, buffer));
  }
  checksums.Sync();
}

bool CheckPages(const fs::path& database, absl::Duration limit) {
  const auto start = std::chrono::steady_clock::now();
  const File file(database);
  const PageChecksums checksums(database, O_RDONLY);
  // A checkpoint may have been cut short among these.
  const std::set<uint64_t> in_log = PagesInLog(database);
  const uint64_t pages = std::max(PagesIn(database), checksums.pages());
  std::string buffer;
  for (uint64_t page = 0; page < pages; ++page) {
    if (absl::FromChrono(std::chrono::steady_clock::now() - start) > limit) return false;
    if (!in_log.contains(page) && !checksums.Matches(page, ReadPage(file, page, buffer))) {
      PageChecksums::ThrowMismatch(database, page);
    }
  }
  return true;
}

}  // namespace gyre::sqlite
