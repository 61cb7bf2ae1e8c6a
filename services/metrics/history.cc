#include "services/metrics/history.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernel/lag_probe.h"

namespace gyre {
namespace {

// Below this, the age of a callback is mostly the coarse clock's tick.
constexpr int64_t kNoticeablyBlockedNs = 50'000'000;

double Rise(uint64_t now, uint64_t before) {
  return now > before ? static_cast<double>(now - before) : 0;
}

// Interpolated within its bucket, as Prometheus does it. That would put a lone stall near the top
// of its bucket, which is wide. But a probe that is late by L also records those that it swallowed,
// and they add up to at least L * L / 2 / its interval, so the sum bounds the longest.
double P99Seconds(const HistogramTotal& now, const HistogramTotal& before) {
  std::array<double, Histogram::kBoundsNs.size() + 1> counts{};
  std::ranges::transform(now.buckets, before.buckets, counts.begin(), Rise);
  double rank = 0.99 * std::accumulate(counts.begin(), counts.end(), 0.0);
  if (rank == 0) return 0;
  const auto sum_ns = static_cast<double>(now.sum_ns - std::min(now.sum_ns, before.sum_ns));
  const double longest = std::sqrt(2 * sum_ns * LagProbe::kIntervalNs) / 1e9;
  double lower = 0;
  for (size_t i = 0; i < Histogram::kBoundsNs.size(); ++i) {
    const double upper = static_cast<double>(Histogram::kBoundsNs[i]) / 1e9;
    if (rank <= counts[i]) {
      return std::min(lower + (upper - lower) * rank / counts[i], std::max(lower, longest));
    }
    rank -= counts[i];
    lower = upper;
  }
  return std::max(lower, longest);
}

MetricsHistory::Latest::Slot Compare(const SlotFigures& now, const SlotFigures& before) {
  MetricsHistory::Latest::Slot slot{.lag_seconds = P99Seconds(now.lag, before.lag)};
  if (now.blocked_ns >= kNoticeablyBlockedNs) {
    slot.lag_seconds = std::max(slot.lag_seconds, static_cast<double>(now.blocked_ns) / 1e9);
  }
  std::ranges::transform(now.phase_ns, before.phase_ns, slot.phases.begin(), Rise);
  const double busy = std::accumulate(slot.phases.begin(), slot.phases.end(), 0.0);
  for (double& share : slot.phases) share = busy > 0 ? share / busy : 0;
  return slot;
}

}  // namespace

void MetricsHistory::Record(int64_t now_ns, NodeFigures figures, std::vector<double> utilization) {
  const double seconds = previous_ns_ == 0 ? 1 : static_cast<double>(now_ns - previous_ns_) / 1e9;
  Sample sample{.time_ns = now_ns, .utilization = std::move(utilization)};
  sample.lag_seconds.resize(sample.utilization.size());
  sample.deaths = std::accumulate(figures.restarts.begin(), figures.restarts.end(), uint64_t{0}) -
                  figures.restarts[static_cast<size_t>(RestartReason::kReload)];
  latest_ = {};
  for (const auto& [number, slot] : figures.slots) {
    latest_.slots[number] = Compare(slot, previous_.slots[number]);
    if (number < sample.lag_seconds.size()) {
      sample.lag_seconds[number] = latest_.slots[number].lag_seconds;
    }
    sample.pool_busy_threads += slot.pool_busy_threads;
    sample.pool_queued_tasks += slot.pool_queued_tasks;
  }
  for (const auto& [name, kind] : figures.kinds) {
    const KindFigures& before = previous_.kinds[name];
    const double succeeded = Rise(kind.succeeded, before.succeeded) / seconds;
    const double failed = Rise(kind.failed, before.failed) / seconds;
    sample.submitted += Rise(kind.submitted, before.submitted) / seconds;
    sample.succeeded += succeeded;
    sample.failed += failed;
    latest_.finished_per_second[name] =
        succeeded + failed + Rise(kind.cancelled, before.cancelled) / seconds;
  }
  samples_.push_back(std::move(sample));
  if (samples_.size() > kMaxSamples) samples_.pop_front();
  previous_ns_ = now_ns;
  previous_ = std::move(figures);
}

}  // namespace gyre
