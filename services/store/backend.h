// The narrow interface that a database must offer to be a store.
//
// An incarnation appends its commits to a journal of its own. Checkpointing writes their net effect
// to tables that all incarnations share. Reads see the tables only: what is not checkpointed yet is
// in its owner's memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gyre/internal/store.pb.h"
#include "services/common/job_id.h"
#include "services/protocol/records.h"
#include "services/store/lookup.h"

namespace gyre {

// How long succeeded jobs are kept, and how many.
struct Retention {
  absl::Duration keep = absl::Hours(24);
  uint64_t keep_max = 3'000'000;
};

// Succeeded jobs are stored in archive blocks, which have ascending numbers above 0 and expire in
// that order. Numbers may be left out.
struct BlockRange {
  uint64_t last_expired = 0;
  uint64_t last = 0;
};

// No archive block that starts before this reaches `id`.
inline JobId EarliestBlockWith(JobId id) { return id - std::min(id, kMaxIdsPerBlock); }

// By key; services/protocol/flow_keys.h says what they are.
using FlowRows = absl::btree_map<std::string, std::string>;

// The job that has an idempotency key, or a debounce key that still applies.
struct FingerprintOwner {
  JobId job = 0;
  // It has expired when this archive block has; 0 until it has succeeded.
  uint64_t block = 0;
};

// What a new owner must hold in memory to serve a partition. The backlog is not part of it.
struct PartitionImage {
  struct Tally {
    std::string kind;
    v1::JobStatus status;
    int priority;  // 0 unless queued.
    int64_t jobs;
  };

  Partition partition = 0;
  uint64_t last_tick = 0;
  // Its last owner died, and did not release it.
  bool abandoned = false;
  std::vector<Tally> tallies;
  // The jobs that are stored as running, and those that the claim asked for.
  Found loaded;
  // In order.
  std::vector<internal::OutboxMessage> outbox;
  std::vector<v1::Schedule> schedules;
  // The same for all images of a claim. It has the rates and tokens only if the coordinator's is
  // among them.
  std::shared_ptr<const FlowRows> flow;
  absl::flat_hash_map<uint64_t, FingerprintOwner> fingerprints;
  absl::flat_hash_map<uint64_t, internal::ReceiptWindow> senders;
  // By sender, the last sequence accepted from each other partition's outbox.
  absl::flat_hash_map<uint64_t, uint64_t> high_water_marks;
};

struct ClaimRequest {
  std::vector<Partition> wanted;
  // Whether an incarnation is certainly dead.
  std::function<bool(uint64_t)> is_dead;
  std::vector<JobId> jobs_to_load;
  // The inbox's limit from now on, if the claim gets the coordinator's partition.
  size_t max_payload_bytes = 0;
};

// One incarnation's access to a store. Every method blocks. The three groups of methods may run
// at the same time, each on one thread. After an error in the first two, nothing is known about
// what was written: the incarnation must end.
class Backend {
 public:
  virtual ~Backend() = default;

  // Makes an encoded Commit durable. Positions count up from 1. Records through `checkpointed` may
  // go.
  virtual absl::Status Append(uint64_t position, std::string_view commit,
                              uint64_t checkpointed) = 0;

  // Checkpoints the journal through `position`, which has been appended, and deletes what has
  // expired.
  virtual absl::StatusOr<BlockRange> Checkpoint(uint64_t position) = 0;
  // Checkpoints the journals of dead incarnations and frees their partitions, then takes those of
  // the wanted partitions that are free.
  virtual absl::StatusOr<std::vector<PartitionImage>> Claim(const ClaimRequest& request) = 0;
  // Frees partitions, all of whose changes have been checkpointed.
  virtual absl::Status Release(std::span<const Partition> partitions) = 0;

  // Answers the lookups in order, stopping after the one that takes it past `max_bytes`, or before
  // one that fails. The error is the first lookup's.
  virtual absl::StatusOr<std::vector<Found>> Find(std::span<const Lookup> lookups,
                                                  size_t max_bytes) = 0;

  // Checkpoints what is left and removes the incarnation. No other call may overlap or follow it.
  virtual absl::Status Close() = 0;
};

}  // namespace gyre
