#include "services/blame/blame.h"

#include <algorithm>
#include <cmath>

#include "services/blame/occupancy.h"

namespace gyre {
namespace {

constexpr absl::Duration kLongestPause = absl::Hours(1);

double TwoToThe(uint32_t power) { return std::ldexp(1.0, static_cast<int>(std::min(power, 20U))); }

void Narrow(const Evidence& evidence, internal::Blame& blame) {
  const uint32_t among =
      blame.width() == 0 ? evidence.running : std::min(blame.width(), evidence.suspects);
  blame.set_width(std::max(among / 2, 1U));
  blame.set_isolated(among <= 1);
}

}  // namespace

absl::Duration Judge(const Evidence& evidence, absl::Duration first, internal::Progress& progress) {
  if (evidence.bystander) return absl::ZeroDuration();
  const absl::Duration pause = first / 5;
  const bool repeated = progress.has_blame();
  progress.clear_suspicion();
  internal::Blame& blame = *progress.mutable_blame();
  blame.set_reason(evidence.reason);
  if (evidence.whole_node) blame.set_whole_node(true);
  if (evidence.guilty || (repeated && evidence.alone)) {
    blame.set_strikes(blame.strikes() + 1);
    blame.set_width(1);
    // One that can be caught in the act need not hold up the others to be caught again.
    if (!evidence.guilty) blame.set_isolated(true);
    return pause;
  }
  if (blame.isolated()) {
    blame.set_inconclusive(blame.inconclusive() + 1);
    // If nothing can ever be proved, the deaths at least grow rare.
    return std::min(pause * TwoToThe(blame.inconclusive()), kLongestPause);
  }
  if (repeated) Narrow(evidence, blame);
  return absl::ZeroDuration();
}

uint32_t ShareOf(const internal::Progress& progress) {
  const uint32_t width = progress.blame().width();
  if (width != 0) return std::max(Occupancy::kAllShares / width, 1U);
  // Nothing shows that such a job has been through more than one death.
  return progress.has_suspicion() ? 1 : 0;
}

absl::Duration IsolationFor(const internal::Blame& blame, absl::Duration first) {
  // It may be slow to kill, and so have had company again by then.
  return first * TwoToThe(2 * blame.inconclusive());
}

}  // namespace gyre
