// What a router knows of who owns each partition, and of how well they answer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "kernel/loop.h"
#include "services/common/job_id.h"

namespace gyre {

// Used on the loop's thread.
class Owners {
 public:
  explicit Owners(Loop& loop) : loop_(loop) {}

  // By partition; 0 for none.
  void Set(const std::array<uint64_t, kPartitionCount>& owners);
  uint64_t Of(Partition partition) const { return owners_[partition]; }
  // The lowest partition that has the same owner.
  Partition FirstBeside(Partition partition) const { return firsts_[partition]; }
  size_t count() const { return kernels_.size(); }

  // The kernels whose loops are known to be blocked.
  void SetBlocked(absl::flat_hash_set<uint64_t> blocked) { blocked_ = std::move(blocked); }
  bool IsBlocked(uint64_t kernel) const { return blocked_.contains(kernel); }

  // Each submission that is sent gets one call of each.
  void OnSent(uint64_t kernel);
  void OnAnswered(uint64_t kernel);

  // A partition for jobs that may go anywhere. Kernels take turns, and so do a kernel's partitions.
  // Those that would keep the jobs waiting are passed over, unless all would.
  Partition PickPartition(absl::FunctionRef<bool(Partition)> is_stuck);

 private:
  struct Kernel {
    std::vector<Partition> partitions;
    size_t picks = 0;
  };
  struct Progress {
    size_t unanswered = 0;
    int64_t since_ns = 0;
  };

  bool IsSlow(uint64_t kernel) const;

  Loop& loop_;
  std::array<uint64_t, kPartitionCount> owners_{};
  std::array<Partition, kPartitionCount> firsts_{};
  std::map<uint64_t, Kernel> kernels_;
  uint64_t last_picked_ = 0;
  absl::flat_hash_set<uint64_t> blocked_;
  std::map<uint64_t, Progress> progress_;  // Of those with submissions to answer.
};

}  // namespace gyre
