// Passes a worker's operations on to the owners of its jobs, and their results back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "services/gateway/workers/held_leases.h"

namespace gyre {

// A part of a Worker.
class Operations {
 public:
  // `on_change` is as for HeldLeases.
  Operations(Broker& broker, const Consumer& consumer, HeldLeases& held, ResponseQueue& responses,
             absl::AnyInvocable<void(const absl::Status&)> on_change);

  // Of those that have had no reply.
  size_t bytes() const { return bytes_; }

  // At most as many waits stand as the worker has slots, since each keeps a handler in memory.
  void Start(google::protobuf::RepeatedPtrField<v1::Operation> operations, int slots);
  void Close() { requester_.Close(); }

 private:
  struct Pending {
    LeaseKey lease;
    uint32_t number = 0;
    size_t bytes = 0;
    bool reads = false;
    bool lingers = false;
    // Its job has given up its slot.
    bool standing = false;
  };

  // One batch for each partition.
  void SendSteps(std::vector<NewStep> steps);
  void SendAlone(const LeaseKey& lease, v1::Operation operation, int slots);
  void SendReads();
  void OnReply(Answer& answer);
  void OnSteps(const Steps& sent, const std::vector<RecordedStep>& answers);

  const Consumer& consumer_;
  HeldLeases& held_;
  ResponseQueue& responses_;
  absl::AnyInvocable<void(const absl::Status&)> on_change_;
  uint64_t last_tag_ = 0;
  absl::flat_hash_map<uint64_t, Pending> pending_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<RequestBody>> batches_;
  size_t bytes_ = 0;
  int lingering_ = 0;
  size_t reading_ = 0;
  std::deque<std::pair<uint64_t, internal::Request>> unsent_reads_;
  Requester requester_;
};

}  // namespace gyre
