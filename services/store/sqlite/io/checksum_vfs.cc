#include "services/store/sqlite/io/checksum_vfs.h"

#include <sqlite3.h>

#include <cstring>
#include <string>
#include <utility>

#include "services/store/error.h"
#include "services/store/sqlite/io/page_checksums.h"

namespace gyre::sqlite {
namespace {

// SQLite reads this much of a database before it takes any lock, and again with the first page.
constexpr sqlite3_int64 kHeaderBytes = 100;

thread_local std::exception_ptr last_error;

// SQLite gives it its memory. The file of the layer below follows it there.
struct CheckedFile {
  sqlite3_file base;
  const char* path;
  PageChecksums* checksums;
};

CheckedFile& Checked(sqlite3_file* file) { return *reinterpret_cast<CheckedFile*>(file); }
sqlite3_file* Below(sqlite3_file* file) {
  return reinterpret_cast<sqlite3_file*>(&Checked(file) + 1);
}
sqlite3_vfs* VfsBelow() { return sqlite3_vfs_find(nullptr); }

template <auto kMethod, typename Result, typename... Arguments>
Result Forward(sqlite3_file* file, Arguments... arguments) {
  return (Below(file)->pMethods->*kMethod)(Below(file), arguments...);
}

// No exception may pass through SQLite.
template <typename Function>
int Guarded(Function function) noexcept {
  try {
    return function();
  } catch (...) {
    last_error = std::current_exception();
    return SQLITE_IOERR_DATA;
  }
}

bool IsWholePage(int size, sqlite3_int64 offset) {
  return size == kPageBytes && offset % kPageBytes == 0;
}

int Read(sqlite3_file* file, void* bytes, int size, sqlite3_int64 offset) {
  const auto read_below = Forward<&sqlite3_io_methods::xRead, int, void*, int, sqlite3_int64>;
  if (offset + size <= kHeaderBytes) return read_below(file, bytes, size, offset);
  return Guarded([&] {
    const uint64_t page = offset / kPageBytes;
    const size_t start = offset % kPageBytes;
    if (start + size > kPageBytes) ThrowDamaged(Checked(file).path, "its page size has changed");
    std::string spare(IsWholePage(size, offset) ? 0 : kPageBytes, '\0');
    char* const whole = spare.empty() ? static_cast<char*>(bytes) : spare.data();
    const int code = read_below(file, whole, kPageBytes, page * kPageBytes);
    if (code != SQLITE_OK && code != SQLITE_IOERR_SHORT_READ) return code;
    if (!Checked(file).checksums->Matches(page, {whole, kPageBytes})) {
      PageChecksums::ThrowMismatch(Checked(file).path, page);
    }
    if (!spare.empty()) std::memcpy(bytes, whole + start, size);
    return code;
  });
}

int Write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  if (!IsWholePage(size, offset)) return SQLITE_IOERR_WRITE;
  return Guarded([&] {
    Checked(file).checksums->Write(offset / kPageBytes,
                                   {static_cast<const char*>(bytes), kPageBytes});
    return Forward<&sqlite3_io_methods::xWrite, int>(file, bytes, size, offset);
  });
}

int Truncate(sqlite3_file* file, sqlite3_int64 size) {
  return Guarded([&] {
    Checked(file).checksums->Truncate(size / kPageBytes);
    return Forward<&sqlite3_io_methods::xTruncate, int>(file, size);
  });
}

int Sync(sqlite3_file* file, int flags) {
  return Guarded([&] {
    Checked(file).checksums->Sync();
    return Forward<&sqlite3_io_methods::xSync, int>(file, flags);
  });
}

int Close(sqlite3_file* file) {
  delete Checked(file).checksums;
  return Forward<&sqlite3_io_methods::xClose, int>(file);
}

// Version 2 has no mapping of pages into memory, which would pass by Read.
constexpr sqlite3_io_methods kMethods = {
    .iVersion = 2,
    .xClose = Close,
    .xRead = Read,
    .xWrite = Write,
    .xTruncate = Truncate,
    .xSync = Sync,
    .xFileSize = Forward<&sqlite3_io_methods::xFileSize>,
    .xLock = Forward<&sqlite3_io_methods::xLock>,
    .xUnlock = Forward<&sqlite3_io_methods::xUnlock>,
    .xCheckReservedLock = Forward<&sqlite3_io_methods::xCheckReservedLock>,
    .xFileControl = Forward<&sqlite3_io_methods::xFileControl>,
    .xSectorSize = Forward<&sqlite3_io_methods::xSectorSize>,
    .xDeviceCharacteristics = Forward<&sqlite3_io_methods::xDeviceCharacteristics>,
    .xShmMap = Forward<&sqlite3_io_methods::xShmMap>,
    .xShmLock = Forward<&sqlite3_io_methods::xShmLock>,
    .xShmBarrier = Forward<&sqlite3_io_methods::xShmBarrier>,
    .xShmUnmap = Forward<&sqlite3_io_methods::xShmUnmap>,
};

int Open(sqlite3_vfs*, const char* path, sqlite3_file* file, int flags, int* opened_flags) {
  sqlite3_vfs* const below = VfsBelow();
  if ((flags & SQLITE_OPEN_MAIN_DB) == 0) {
    return below->xOpen(below, path, file, flags, opened_flags);
  }
  Checked(file) = {.path = path};
  const int code = below->xOpen(below, path, Below(file), flags, opened_flags);
  if (code != SQLITE_OK) return code;
  // From here on SQLite closes it, even after an error.
  file->pMethods = &kMethods;
  return Guarded([&] {
    const bool create = (flags & SQLITE_OPEN_CREATE) != 0;
    if (!create) RequireContent(ChecksumsOf(path));
    Checked(file).checksums = new PageChecksums(path, create ? O_RDWR | O_CREAT : O_RDWR);
    return SQLITE_OK;
  });
}

}  // namespace

const char* ChecksumVfs() {
  static const char* const kName = [] {
    static sqlite3_vfs vfs = *VfsBelow();
    vfs.szOsFile += sizeof(CheckedFile);
    vfs.zName = "gyre-checksums";
    vfs.xOpen = Open;
    sqlite3_vfs_register(&vfs, /*makeDflt=*/0);
    return vfs.zName;
  }();
  return kName;
}

std::exception_ptr TakeChecksumVfsError() { return std::exchange(last_error, nullptr); }

}  // namespace gyre::sqlite
