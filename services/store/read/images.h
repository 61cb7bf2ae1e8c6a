// Reads what the new owner of some partitions must hold in memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "services/store/backend.h"
#include "services/store/read/tables.h"

namespace gyre {

// Takes rows from Tables::Fill, and passes over those of other partitions.
class ImageSet {
 public:
  // Only the fingerprints make it grow with the jobs stored.
  static std::vector<PartitionImage> Load(Tables& tables, std::span<const Partition> partitions,
                                          std::span<const JobId> jobs_to_load);

  std::span<const Partition> partitions() const { return partitions_; }

  void SetLastTick(uint64_t tick);
  // A claim adds 1 to a partition's epoch, and a release sets it to 0.
  void SetEpoch(Partition partition, uint64_t epoch);
  void AddTally(Partition partition, std::string_view kind, uint64_t status, uint64_t priority,
                uint64_t jobs);
  void AddReceipts(Partition partition, uint64_t sender, std::string_view window);
  void AddHighWaterMark(Partition partition, uint64_t sender, uint64_t sequence);
  void AddFingerprint(uint64_t fingerprint, JobId job, uint64_t block = 0);
  void AddBlockFingerprints(uint64_t block, std::string_view fingerprints);
  // In order.
  void AddOutboxMessage(uint64_t id, std::string_view message);

 private:
  ImageSet(Tables& tables, std::span<const Partition> partitions);

  void LoadSchedules();
  void LoadFlow();
  void LoadJobs(std::span<const JobId> jobs_to_load);
  // Null for a partition that is not being loaded.
  PartitionImage* Of(Partition partition) const {
    return by_partition_[partition % kPartitionCount];
  }

  Tables& tables_;
  const std::span<const Partition> partitions_;
  std::vector<PartitionImage> images_;
  std::array<PartitionImage*, kPartitionCount> by_partition_{};
};

}  // namespace gyre
