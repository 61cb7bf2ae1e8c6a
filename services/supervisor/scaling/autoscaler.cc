#include "services/supervisor/scaling/autoscaler.h"

#include <algorithm>
#include <cmath>

namespace gyre {
namespace {

// Mean utilizations. The last is judged as if one kernel had already gone.
constexpr double kGrowAbove = 0.75;
constexpr double kGrowTo = 0.6;
constexpr double kShrinkBelow = 0.45;

constexpr int kGrowAfterSeconds = 3;
constexpr int kShrinkAfterSeconds = 30;

}  // namespace

uint32_t Autoscaler::Observe(uint32_t kernels, double load) {
  busy_seconds_ = load > kGrowAbove * kernels ? busy_seconds_ + 1 : 0;
  quiet_seconds_ = load < kShrinkBelow * (kernels - 1) ? quiet_seconds_ + 1 : 0;
  if (busy_seconds_ >= kGrowAfterSeconds) {
    busy_seconds_ = 0;
    kernels = static_cast<uint32_t>(std::ceil(load / kGrowTo));
  } else if (quiet_seconds_ >= kShrinkAfterSeconds) {
    quiet_seconds_ = 0;
    --kernels;
  }
  return std::clamp(kernels, min_, max_);
}

}  // namespace gyre
