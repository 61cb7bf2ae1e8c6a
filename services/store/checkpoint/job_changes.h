// What a fold does to the tables of jobs, packs and counts, whichever database holds them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "services/store/backend.h"
#include "services/store/journal/net_effect.h"
#include "services/store/lines.h"

namespace gyre {

// Of journal records, in one transaction.
inline constexpr size_t kMaxFoldBytes = size_t{8} << 20;
// In one transaction.
inline constexpr int kMaxPacksToExpire = 2048;

inline uint64_t StoredMicros(absl::Time time) {
  return std::max<int64_t>(absl::ToUnixMicros(time), 0);
}

struct PackRow {
  JobId first_job = 0;
  JobId last_job = 0;
  uint64_t finished_us = 0;
  uint64_t jobs = 0;
  std::string fingerprints;  // Empty if no job has one.
  std::string pack;
};

// A job that has not succeeded, as the columns of its table have it.
struct JobRow {
  std::string Record() const;

  EncodedJob job;
  std::string line;
  Rank rank;
  v1::JobStatus status;
  std::string_view kind;
  std::string_view key;
  std::optional<uint64_t> fingerprint;
};

// It points into the effect, which must outlive it.
class JobChanges {
 public:
  // A partition, a kind, a status and a tier.
  using Tally = std::tuple<Partition, std::string_view, int, int>;

  // `take_row` deletes the row of a job that the effect changes, and returns its record, kept by
  // the effect. Throws a StoreError if that is missing or any record is malformed.
  JobChanges(NetEffect& effect, absl::FunctionRef<std::string_view(JobId)> take_row);

  void ForEachPack(const Retention& retention, absl::FunctionRef<void(const PackRow&)> write) const;

  // To be inserted.
  std::vector<JobRow> rows;
  // To be added to what is stored. None is zero.
  absl::btree_map<Tally, int64_t> tallies;
  absl::btree_map<NetEffect::ActorName, int64_t> backlogs;

 private:
  class Parsed;

  struct Succeeded {
    EncodedJob job;
    uint64_t finished_us;
    std::optional<uint64_t> fingerprint;
  };

  void Add(const Parsed& job);
  void Count(const Parsed& job, int change);

  std::vector<Succeeded> succeeded_;
};

}  // namespace gyre
