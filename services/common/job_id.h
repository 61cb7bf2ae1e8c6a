// Job ids and the partitions they name. Both are stored, so neither may ever change.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gyre {

inline constexpr size_t kPartitionCount = 256;
using Partition = uint32_t;

// The top 56 bits are a tick: microseconds since 1970, raised where needed so that a partition's
// ticks only grow, whatever the clock does. The low 8 bits are the partition.
using JobId = uint64_t;

constexpr JobId MakeJobId(uint64_t tick, Partition partition) { return tick << 8 | partition; }
constexpr uint64_t TickOf(JobId id) { return id >> 8; }
constexpr Partition PartitionOf(JobId id) { return id & 0xff; }

// 16 hexadecimal digits, which sort as the ids do.
class JobIdText {
 public:
  explicit JobIdText(JobId id) {
    for (size_t i = digits_.size(); i > 0; id >>= 4) digits_[--i] = "0123456789abcdef"[id & 0xf];
  }
  std::string_view view() const { return {digits_.data(), digits_.size()}; }

 private:
  std::array<char, 16> digits_{};
};
inline void WriteJobId(JobId id, std::string& text) { text = JobIdText(id).view(); }
inline std::string FormatJobId(JobId id) { return std::string(JobIdText(id).view()); }

inline std::optional<JobId> ParseJobId(std::string_view text) {
  JobId id = 0;
  const char* end = text.data() + text.size();
  if (text.size() != 16 || std::from_chars(text.data(), end, id, 16).ptr != end) return {};
  return id;
}

}  // namespace gyre
