#include "services/supervisor/process/vitals.h"

#include <algorithm>

namespace gyre {

void Vitals::Sample(int64_t now_ns) {
  const Reading now = {now_ns, loop_.iterations.Get(), loop_.callback_started_ns.Get(),
                       loop_.BusyNs(), loop_.waiting_ns.Get()};
  if (last_.at_ns == 0) last_ = second_began_ = now;
  const bool moved =
      now.iterations != last_.iterations || now.callback_started_ns != last_.callback_started_ns;
  stuck_ns_ = moved ? 0 : stuck_ns_ + std::min(now_ns - last_.at_ns, 3 * kSampleEveryNs);
  last_ = now;

  const double elapsed_ns = now_ns - second_began_.at_ns;
  if (elapsed_ns < 1e9) return;
  // A loop books its time only when a phase or a wait ends, so go by the one that is not under way.
  const double busy_ns = now.callback_started_ns == 0
                             ? now.busy_ns - second_began_.busy_ns
                             : elapsed_ns - (now.waiting_ns - second_began_.waiting_ns);
  utilization_ = std::clamp(busy_ns / elapsed_ns, 0.0, 1.0);
  second_began_ = now;
}

}  // namespace gyre
