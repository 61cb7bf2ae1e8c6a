#include "services/supervisor/scaling/scaler.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/common/log.h"

namespace gyre {

Scaler::Scaler(Loop& loop, Fleet& fleet, const SupervisorOptions& options)
    : fleet_(fleet), autoscaler_(options.min_kernels, options.max_kernels), timer_(loop) {
  if (options.min_kernels == options.max_kernels) return;
  timer_.StartInterval(absl::Seconds(1), [this] { Autoscale(); });
}

void Scaler::Scale(uint32_t kernels, Fleet::Done done) {
  if (kernels < 1 || kernels > kMaxKernels) {
    return done(absl::InvalidArgumentError(
        absl::StrCat("the number of kernels must be from 1 to ", kMaxKernels, ", not ", kernels)));
  }
  LogInfo("scaling", {{"kernels", kernels}});
  timer_.Stop();
  fleet_.Scale(kernels, std::move(done));
}

void Scaler::Autoscale() {
  // The work of a start or a handover says nothing about the load.
  if (fleet_.stopping() || !fleet_.Steady()) return;
  const std::vector<v1::Kernel> kernels = fleet_.health().Describe();
  double load = 0;
  for (const v1::Kernel& kernel : kernels) load += kernel.utilization();
  const uint32_t wanted = autoscaler_.Observe(kernels.size(), load);
  if (wanted == kernels.size()) return;
  LogInfo("scaling to follow the load", {{"kernels", wanted}, {"busy_loops", load}});
  fleet_.Scale(wanted, [](const absl::Status&) {});
}

}  // namespace gyre
