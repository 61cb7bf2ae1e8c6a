// workflow_driver ADDRESS [OPTIONS]: gyre_driver's load, where each job is a workflow. It takes
// three empty steps, each once the one before is durable. With --park it waits for a signal
// instead, and counts as finished once it has been suspended.

#include <fstream>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "services/common/job_id.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/work_stream.h"

namespace gyre::bench {
namespace {

constexpr uint32_t kSteps = 3;

// Whatever one batch from the server calls for goes back in one batch.
class Worker {
 public:
  Worker(const Options& options, size_t slots, Ledger& ledger)
      : options_(options),
        ledger_(ledger),
        stream_(options.address, kWorkKind, slots, WorkStream::Form::kCompact) {}

  [[noreturn]] void Run() {
    while (true) {
      v1::WorkResponse& response = stream_.Exchange();
      for (v1::Assignment& job : *response.mutable_assignments()) {
        Begin(IdOf(job.lease()), job.lease().number(), std::move(*job.mutable_payload()));
      }
      for (v1::AssignmentTable& table : *response.mutable_tables()) {
        for (int i = 0; i < table.payloads_size(); ++i) {
          Begin(table.leases().jobs(i), table.leases().numbers(i),
                std::move(*table.mutable_payloads(i)));
        }
      }
      for (const v1::OperationResult& result : response.results()) Continue(result);
      std::vector<JobId> ended(response.recorded().jobs().begin(),
                               response.recorded().jobs().end());
      for (const v1::Receipt& receipt : response.receipts()) ended.push_back(IdOf(receipt.lease()));
      // First, since the program ends with the last job.
      if (parks()) WriteIds(ended);
      for (const JobId id : ended) Finish(id);
    }
  }

 private:
  struct Attempt {
    uint64_t lease;
    std::string payload;
    uint32_t recorded = 0;
  };

  static JobId IdOf(const v1::Lease& lease) { return ParseJobId(lease.job()).value(); }
  bool parks() const { return !options_.park.empty(); }
  uint32_t entries() const { return parks() ? 1 : kSteps; }

  Attempt& Held(JobId id) {
    const auto held = attempts_.find(id);
    if (held == attempts_.end()) Die(FormatJobId(id) + " has an answer, but was not assigned");
    return held->second;
  }

  void Begin(JobId id, uint64_t lease, std::string payload) {
    const auto [held, is_new] = attempts_.emplace(id, Attempt{lease, std::move(payload)});
    if (!is_new) Die(FormatJobId(id) + " was assigned twice");
    RecordNext(id, held->second);
  }

  void RecordNext(JobId id, const Attempt& attempt) {
    v1::Operation& operation = *stream_.request().add_operations();
    WriteJobId(id, *operation.mutable_lease()->mutable_job());
    operation.mutable_lease()->set_number(attempt.lease);
    operation.set_number(attempt.recorded);
    if (!parks()) return SetEmptyStep(*operation.mutable_record(), attempt.recorded);
    operation.mutable_record()->set_type(v1::ENTRY_TYPE_RECEIVE);
    operation.mutable_record()->set_name(kSignalName);
  }

  void Continue(const v1::OperationResult& result) {
    const JobId id = IdOf(result.lease());
    Attempt& attempt = Held(id);
    EntryOf(result, attempt.recorded++,
            parks() ? v1::ENTRY_STATUS_PENDING : v1::ENTRY_STATUS_SUCCEEDED);
    if (attempt.recorded < entries()) return RecordNext(id, attempt);
    v1::WorkRequest& request = stream_.request();
    if (parks()) {
      v1::Outcome& outcome = *request.add_outcomes();
      *outcome.mutable_lease() = result.lease();
      return outcome.mutable_suspension()->add_waits()->add_positions(0);
    }
    if (request.successes().empty()) request.add_successes();
    v1::LeaseTable& succeeded = *request.mutable_successes(0)->mutable_leases();
    succeeded.add_jobs(id);
    succeeded.add_numbers(attempt.lease);
  }

  void WriteIds(const std::vector<JobId>& ids) const {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    std::ofstream file(options_.park, std::ios::app);
    for (const JobId id : ids) file << JobIdText(id).view() << '\n';
    if (!file.flush()) Die("cannot write " + options_.park);
  }

  void Finish(JobId id) {
    const Attempt& attempt = Held(id);
    if (attempt.recorded != entries()) Die(FormatJobId(id) + " has a receipt before its outcome");
    ledger_.Finished(JobIdText(id).view(), attempt.payload);
    attempts_.erase(id);
  }

  const Options& options_;
  Ledger& ledger_;
  WorkStream stream_;
  absl::flat_hash_map<JobId, Attempt> attempts_;
};

class WorkflowQueue final : public Queue {
 public:
  explicit WorkflowQueue(const Options& options) : options_(options) {}

  void Submit(const std::vector<std::string>& payloads, Ledger& ledger) override {
    submitter_->Submit(payloads, ledger);
  }
  void Work(size_t batch, Ledger& ledger) override { Worker(options_, batch, ledger).Run(); }

 private:
  const Options& options_;
  const std::unique_ptr<Queue> submitter_ = ConnectToGyre(options_);
};

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  using gyre::bench::Options;
  gyre::bench::RunLoad(argc, argv, std::make_unique<gyre::bench::WorkflowQueue, const Options&>);
}
