// Preloaded into a server, this counts its calls of fsync and fdatasync in the first 8 bytes of the
// file that FLUSH_COUNT_FILE names. A write to a file opened with O_SYNC would not be counted.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace {

std::atomic<uint64_t>* MapCount() {
  const char* path = std::getenv("FLUSH_COUNT_FILE");
  if (path == nullptr) std::abort();
  const int file = open(path, O_RDWR | O_CLOEXEC);
  void* memory = mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) std::abort();
  close(file);
  return static_cast<std::atomic<uint64_t>*>(memory);
}

std::atomic<uint64_t>& count = *MapCount();

int Flush(long call, int fd) {
  ++count;
  return static_cast<int>(syscall(call, fd));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C library's names.
extern "C" int fsync(int fd) { return Flush(SYS_fsync, fd); }
extern "C" int fdatasync(int fildes) { return Flush(SYS_fdatasync, fildes); }
// NOLINTEND(readability-identifier-naming)
