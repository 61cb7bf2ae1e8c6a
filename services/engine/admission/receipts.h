// What each partition remembers of its senders, so that a job which is sent again is not accepted
// again.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "kernel/timer.h"
#include "services/engine/commit/context.h"

namespace gyre {

class Receipts {
 public:
  explicit Receipts(Context& context);

  // Empty for a sender that the partition does not know. It is good until the next Keep.
  const internal::ReceiptWindow& Of(Partition partition, uint64_t sender) const;
  // Whether a job from an outbox has been taken.
  bool IsBelowHighWaterMark(Partition partition, const Token& token);
  // Commits the receipt too. See Remember.
  void Keep(const Token& token, JobId job);
  // The same for the jobs of a range, whose sequences are consecutive. They are from no outbox.
  void KeepRange(Token token, JobId first, uint32_t count);

  // From now on, the partition refuses what comes from the sender's earlier streams.
  void ShutOutEarlierStreams(Partition partition, const Token& token);

  // peer.proto describes the request.
  void Locate(const internal::Locate& locate, const Asker& asker);

  // Takes the receipts and high-water marks of `image`.
  void Adopt(PartitionImage& image);
  void Drop(Partition partition) { partitions_[partition] = {}; }

 private:
  struct Sender {
    internal::ReceiptWindow window;
    int64_t used_ns = 0;
  };

  struct OfPartition {
    absl::flat_hash_map<uint64_t, Sender> senders;
    absl::flat_hash_map<uint64_t, uint64_t> high_water_marks;
  };

  void Forget(Partition partition, const Token& token);
  void Expire();

  Context& context_;
  std::array<OfPartition, kPartitionCount> partitions_;
  Timer sweep_;
};

}  // namespace gyre
