// The fixture of the tests that use a back end directly.
#pragma once

#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "tests/engine/scratch_store.h"

namespace gyre {

// How many jobs `gyre verify` would find in the tables. Each back end's test defines it.
absl::StatusOr<uint64_t> VerifiedJobs(const ScratchStore& store);

class BackendTest : public testing::Test {
 protected:
  std::unique_ptr<Backend> Open(uint64_t incarnation, const Retention& retention = {}) {
    return store_.Open(incarnation, retention).value();
  }

  static absl::StatusOr<std::vector<PartitionImage>> Claim(Backend& backend, bool others_dead) {
    return backend.Claim({{0}, [others_dead](uint64_t) { return others_dead; }});
  }

  // Jobs of partition 0, with these ticks.
  static std::string Accepted(uint64_t first, uint64_t count, v1::JobStatus status) {
    internal::Commit commit;
    for (uint64_t tick = first; tick < first + count; ++tick) {
      internal::JobRecord& job = *commit.add_accepted();
      job.set_id(MakeJobId(tick, 0));
      job.mutable_spec()->set_kind("kind");
      job.mutable_spec()->set_payload(std::string(500, 'x'));
      job.mutable_spec()->set_idempotency_key(std::to_string(tick));
      job.mutable_progress()->set_status(status);
      job.mutable_progress()->set_sort_key(absl::ToUnixMicros(absl::Now()) / 1'000'000 * 1'000'000);
    }
    commit.set_last_tick(first + count - 1);
    return commit.SerializeAsString();
  }

  static int64_t Queued(const PartitionImage& image) {
    return image.tallies.empty() ? 0 : image.tallies.at(0).jobs;
  }

  static Found Find(Backend& backend, const Lookup& lookup) {
    return backend.Find({&lookup, 1}, 0).value().at(0);
  }

  ScratchStore store_;
};

}  // namespace gyre
