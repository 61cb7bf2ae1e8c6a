#include "tools/bench/flow/drain.h"

#include <thread>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/work_stream.h"

namespace gyre::bench {
namespace {

constexpr uint32_t kSlots = 1000;
// With no job finished for this long, the queue has frozen.
constexpr auto kTimeout = std::chrono::seconds(20);

[[noreturn]] void Work(const std::string& address, const OnArrival& on_arrival, Ledger& ledger) {
  WorkStream stream(address, kWorkKind, kSlots, WorkStream::Form::kCompact);
  absl::flat_hash_map<JobId, std::string> payloads;
  const auto finish = [&](JobId id) {
    const auto held = payloads.extract(id);
    if (held.empty()) Die(FormatJobId(id) + " has a receipt, but was not assigned");
    ledger.Finished(JobIdText(id).view(), held.mapped());
  };
  while (true) {
    v1::WorkResponse& response = stream.Exchange();
    for (v1::Assignment& job : *response.mutable_assignments()) {
      const JobId id = ParseJobId(job.lease().job()).value();
      on_arrival(id, job.lease().number(), job.group());
      payloads[id] = std::move(*job.mutable_payload());
      v1::Outcome& outcome = *stream.request().add_outcomes();
      outcome.unsafe_arena_set_allocated_lease(job.unsafe_arena_release_lease());
      outcome.mutable_success();
    }
    for (v1::AssignmentTable& table : *response.mutable_tables()) {
      for (int i = 0; i < table.payloads_size(); ++i) {
        on_arrival(table.leases().jobs(i), table.leases().numbers(i), table.shared().group());
        payloads[table.leases().jobs(i)] = std::move(*table.mutable_payloads(i));
      }
      stream.request().add_successes()->unsafe_arena_set_allocated_leases(
          table.unsafe_arena_release_leases());
    }
    for (const JobId id : response.recorded().jobs()) finish(id);
    for (const v1::Receipt& receipt : response.receipts()) {
      finish(ParseJobId(receipt.lease().job()).value());
    }
  }
}

}  // namespace

void Drain(const std::vector<std::string>& addresses, int64_t jobs, const OnArrival& on_arrival,
           Ledger& ledger) {
  for (const std::string& address : addresses) {
    std::thread(Work, address, on_arrival, std::ref(ledger)).detach();
  }
  ledger.AwaitFinished(jobs, kTimeout);
}

}  // namespace gyre::bench
