// Lists of numbers and of byte strings, with no tags between their elements. A part of such a list
// is a list too, so a run of jobs is split without copying. Any thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace gyre {

inline void PushNumber(std::string& list, uint64_t number) {
  for (; number >= 0x80; number >>= 7) list.push_back(static_cast<char>(number | 0x80));
  list.push_back(static_cast<char>(number));
}

inline void PushBytes(std::string& list, std::string_view bytes) {
  PushNumber(list, bytes.size());
  list.append(bytes);
}

// Takes the first off the list. Returns false if there is no whole one.
[[nodiscard]] inline bool PopNumber(std::string_view& list, uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !list.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(list.front());
    list.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Whether it is exactly `count` byte strings.
inline bool IsListOf(std::string_view list, size_t count) {
  for (uint64_t size = 0; count > 0; --count) {
    if (!PopNumber(list, size) || size > list.size()) return false;
    list.remove_prefix(size);
  }
  return list.empty();
}

// Takes the first off the list. An empty list gives no bytes.
inline std::string_view PopBytes(std::string_view& list) {
  uint64_t size = 0;
  if (!PopNumber(list, size)) return {};
  const std::string_view bytes = list.substr(0, size);
  list.remove_prefix(bytes.size());
  return bytes;
}

// Takes the first `count` byte strings off the list, and gives them as a list.
inline std::string_view PopList(std::string_view& list, size_t count) {
  const std::string_view all = list;
  for (; count > 0 && !list.empty(); --count) PopBytes(list);
  return all.substr(0, all.size() - list.size());
}

}  // namespace gyre
