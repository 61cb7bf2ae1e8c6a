// Starts to bring memory into the cache. Thousands of jobs wait between any two of their steps, so
// without this each step begins with several misses, one after another.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace gyre {

// The address may be null, or stale.
inline void Prefetch(const void* address, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  if (address == nullptr) return;
  // g++ 12 drops the calls of a function that does nothing but prefetch.
  asm volatile("");
  const char* const first = static_cast<const char*>(address);
  for (size_t offset = 0; offset < bytes; offset += kLineBytes) __builtin_prefetch(first + offset);
  if (bytes > 0) __builtin_prefetch(first + bytes - 1);
}

template <typename T>
void Prefetch(const T* object) {
  Prefetch(object, sizeof(T));
}

// For one of Abseil's hash tables. Unless it is inlined, g++ 12 drops its own method as above.
[[gnu::flatten]] void PrefetchKey(const auto& table, const auto& key) {
  asm volatile("");
  table.prefetch(key);
}

// The processor fetches the rest of a long one by itself.
inline void PrefetchStart(std::string_view bytes) {
  Prefetch(bytes.data(), std::min<size_t>(bytes.size(), 256));
}

}  // namespace gyre
