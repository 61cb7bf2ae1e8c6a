// Marks code that only a fault or a race leads to, so that the simulation can tell whether it ever
// gets there:
//
//   Reached<"an outcome comes after its lease has ended">();
//
// A mark is listed when the program starts, whether or not it is reached, and costs one store.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

namespace gyre {

struct RarePath {
  explicit RarePath(const char* text) noexcept : name(text), next(std::exchange(first, this)) {}

  static constinit inline RarePath* first = nullptr;

  const char* const name;
  const RarePath* const next;
  std::atomic<bool> reached = false;
};

template <size_t kSize>
struct RarePathName {
  // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays): it takes a literal.
  constexpr RarePathName(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text.data()); }

  std::array<char, kSize> text{};
};

template <RarePathName kName>
inline RarePath rare_path(kName.text.data());

template <RarePathName kName>
void Reached() {
  rare_path<kName>.reached.store(true, std::memory_order_relaxed);
}

}  // namespace gyre
