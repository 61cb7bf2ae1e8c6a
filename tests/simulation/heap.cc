#include "tests/simulation/heap.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <utility>

namespace {

// Far from wherever Linux puts programs, heaps, libraries and stacks.
constexpr uintptr_t kBase = uintptr_t{1} << 44;
// Blocks of each power of two have a stretch of their own, so an address tells a block's size.
constexpr size_t kStretchBytes = size_t{1} << 28;
constexpr size_t kSizes = 28;

struct Stretch {
  size_t used = 0;
  void* freed = nullptr;
};

char* heap = nullptr;
std::array<Stretch, kSizes> stretches;

}  // namespace

void gyre::simulation::UseRepeatableHeap() {
  void* const memory =
      mmap(reinterpret_cast<void*>(kBase), kSizes * kStretchBytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (memory == MAP_FAILED) std::abort();
  heap = static_cast<char*>(memory);
}

void* operator new(size_t size) {
  if (heap == nullptr) return std::malloc(size);
  const size_t power = size <= 16 ? 4 : std::bit_width(size - 1);
  Stretch& stretch = stretches.at(power);
  if (stretch.freed != nullptr)
    return std::exchange(stretch.freed, *static_cast<void**>(stretch.freed));
  if (stretch.used == kStretchBytes) std::abort();
  return heap + power * kStretchBytes +
         std::exchange(stretch.used, stretch.used + (size_t{1} << power));
}

// Inlined, it would look to the compiler like a mismatched free.
[[gnu::noinline]] void operator delete(void* block) noexcept {
  const size_t power = (reinterpret_cast<uintptr_t>(block) - kBase) / kStretchBytes;
  if (power >= kSizes) return std::free(block);
  *static_cast<void**>(block) = std::exchange(stretches[power].freed, block);
}

void operator delete(void* block, size_t) noexcept { operator delete(block); }
