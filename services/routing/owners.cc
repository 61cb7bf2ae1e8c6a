#include "services/routing/owners.h"

namespace gyre {
namespace {

// With submissions to answer and none answered for this long, a kernel is slow.
constexpr int64_t kSlowNs = 100'000'000;

}  // namespace

void Owners::Set(const std::array<uint64_t, kPartitionCount>& owners) {
  if (std::exchange(owners_, owners) == owners) return;
  kernels_.clear();
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    firsts_[partition] = partition;
    if (owners[partition] == 0) continue;
    std::vector<Partition>& owned = kernels_[owners[partition]].partitions;
    owned.push_back(partition);
    firsts_[partition] = owned.front();
  }
}

void Owners::OnSent(uint64_t kernel) {
  Progress& progress = progress_[kernel];
  if (progress.unanswered++ == 0) progress.since_ns = loop_.NowNs();
}

void Owners::OnAnswered(uint64_t kernel) {
  const auto progress = progress_.find(kernel);
  if (--progress->second.unanswered == 0) {
    progress_.erase(progress);
  } else {
    progress->second.since_ns = loop_.NowNs();
  }
}

bool Owners::IsSlow(uint64_t kernel) const {
  const auto progress = progress_.find(kernel);
  return IsBlocked(kernel) ||
         (progress != progress_.end() && loop_.NowNs() - progress->second.since_ns > kSlowNs);
}

Partition Owners::PickPartition(absl::FunctionRef<bool(Partition)> is_stuck) {
  if (kernels_.empty()) return 0;
  // Once round them all, and then whoever is next.
  for (size_t passed = 0;; ++passed) {
    auto next = kernels_.upper_bound(last_picked_);
    if (next == kernels_.end()) next = kernels_.begin();
    last_picked_ = next->first;
    Kernel& kernel = next->second;
    const Partition partition = kernel.partitions[kernel.picks++ % kernel.partitions.size()];
    if (passed == kernels_.size() || (!IsSlow(next->first) && !is_stuck(partition))) {
      return partition;
    }
  }
}

}  // namespace gyre
