#include "services/gateway/workers/neediest.h"

#include <algorithm>
#include <climits>
#include <utility>

namespace gyre {
namespace {

// Sources whose groups have had running times as near as this take turns.
constexpr int64_t kAlikeUs = 250'000;

}  // namespace

void KeepNeediest(Sources& sources, absl::FunctionRef<bool(const Source&)> has_suspect) {
  if (sources.size() < 2) return;
  const bool grouped = sources.front()->kind.grouped > 0;
  const auto need_of = [&](const Source& source) {
    return std::pair(has_suspect(source) ? INT_MAX : source.priority,
                     grouped && source.has_newcomer);
  };
  std::pair most(INT_MIN, false);
  int64_t least_ahead_us = 0;
  for (const std::shared_ptr<Source>& source : sources) {
    const std::pair need = need_of(*source);
    if (source->stalled || need < most) continue;
    if (std::exchange(most, need) < need || source->ahead_us < least_ahead_us) {
      least_ahead_us = source->ahead_us;
    }
  }
  std::erase_if(sources, [&](const std::shared_ptr<Source>& source) {
    if (source->stalled) return false;
    return need_of(*source) < most ||
           (grouped && !most.second && source->ahead_us > least_ahead_us + kAlikeUs);
  });
}

std::optional<int> FloorFor(const Source& source, const Sources& sources) {
  std::optional<int> floor;
  if (!source.has_less_urgent || source.stalled) return floor;
  for (const std::shared_ptr<Source>& other : sources) {
    if (other.get() == &source || !other->jobs || other->stalled) continue;
    floor = std::max(floor.value_or(other->priority), other->priority);
  }
  return floor;
}

}  // namespace gyre
