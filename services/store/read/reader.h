// Answers lookups from the shared tables, reading many rows at a time where it can.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "services/store/lookup.h"
#include "services/store/read/tables.h"

namespace gyre {

class ListPage;

// Lives for one snapshot.
class Reader {
 public:
  explicit Reader(Tables& tables) : tables_(tables) {}

  // As Backend::Find, but for errors: if it throws, `answers` holds those that are complete.
  void Answer(std::span<const Lookup> lookups, size_t max_bytes, std::vector<Found>& answers);

  // Adds those of the jobs that have not succeeded to `found`, with their actors. Returns how many
  // of `ids` it got through before it was past `max_bytes`, which is at least one if there are any.
  size_t ReadRows(std::span<const JobId> ids, size_t max_bytes, Found& found);

 private:
  // Each answers one or more of the lookups, from the first on.
  std::vector<Found> ReadJobs(std::span<const Lookup> lookups, size_t max_bytes);
  std::vector<Found> ReadActors(std::span<const Lookup> lookups);

  Found ReadLine(const LineLookup& lookup);
  Found ReadList(const ListLookup& lookup);
  Found ReadSchedules(const SchedulesLookup& lookup);

  // Adds each job to the answer that `answer_for` gives for its index.
  size_t AddRows(std::span<const JobId> ids, size_t max_bytes,
                 absl::FunctionRef<Found&(size_t)> answer_for);
  void FillActors(std::span<Found> answers, uint64_t max_state_bytes = kSmallStateBytes);
  void FindInPacks(JobId id, Found& found);
  void ListRows(const ListLookup& lookup, ListPage& page);
  void ListPacks(const ListLookup& lookup, ListPage& page);
  // Jobs that are asked for together were mostly packed together, so what is decoded is kept.
  const internal::Pack& Decode(uint64_t pack_id);

  Tables& tables_;
  size_t bytes_ = 0;  // Roughly how much it has read.
  absl::flat_hash_map<uint64_t, internal::Pack> packs_;
  size_t decoded_bytes_ = 0;
};

}  // namespace gyre
