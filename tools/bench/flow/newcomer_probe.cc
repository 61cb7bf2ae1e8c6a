// newcomer_probe ADDRESS BACKLOG NEWCOMERS: times the first jobs of new groups, behind one group's
// backlog. It prints the median and the worst of their waits in milliseconds, and how many of them
// saw the free slot go to the backlog.

#include <algorithm>
#include <deque>
#include <vector>

#include "gyre/v1/jobs.grpc.pb.h"
#include "tools/bench/flow/feed.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/probe.h"
#include "tools/bench/jobs/work_stream.h"

namespace gyre::bench {
namespace {

constexpr size_t kSlots = 16;
constexpr unsigned kTimeoutSeconds = 300;

// Keeps all of its slots full.
class BusyWorker {
 public:
  explicit BusyWorker(const std::string& address)
      : stream_(address, kWorkKind, kSlots, WorkStream::Form::kPlain) {
    Fill();
  }

  // Each finishes a job, and returns the id of the one that takes its slot.
  const std::string& ReplaceOldest() { return Replace(held_.begin()); }
  const std::string& ReplaceNewest() { return Replace(std::prev(held_.end())); }

 private:
  const std::string& Replace(const std::deque<v1::Lease>::iterator& lease) {
    v1::Outcome& outcome = *stream_.request().add_outcomes();
    *outcome.mutable_lease() = *lease;
    outcome.mutable_success();
    held_.erase(lease);
    Fill();
    return held_.back().job();
  }

  void Fill() {
    while (held_.size() < kSlots) {
      for (const v1::Assignment& job : stream_.Exchange().assignments()) {
        held_.push_back(job.lease());
      }
    }
  }

  WorkStream stream_;
  std::deque<v1::Lease> held_;
};

std::string SubmitFirstOf(const std::string& group, v1::Jobs::Stub& stub) {
  v1::SubmitRequest request;
  request.mutable_job()->set_kind(kWorkKind);
  request.mutable_job()->set_group(group);
  // Its hash picks the kernel, so the server cannot put the job where it suits the worker.
  request.mutable_job()->set_idempotency_key(group);
  grpc::ClientContext context;
  v1::SubmitResponse response;
  const grpc::Status status = stub.Submit(&context, request, &response);
  if (!status.ok()) Die(status.error_message());
  return response.job().id();
}

[[noreturn]] void TimeNewcomers(const std::string& address, int64_t backlog, int newcomers) {
  Ledger ledger(backlog);
  const auto flood = [](int64_t place) { return FedJob{place, "flood"}; };
  Feed(address, backlog, flood, ledger);
  BusyWorker worker(address);
  v1::Jobs::Stub stub(NewChannel(address));
  std::vector<double> waits_ms;
  double passed_over = 0;
  for (int turn = 0; turn < newcomers; ++turn) {
    const std::string id = SubmitFirstOf("new" + std::to_string(turn), stub);
    const Clock::time_point freed = Clock::now();
    bool missed = false;
    while (worker.ReplaceOldest() != id) missed = true;
    waits_ms.push_back(1e3 * SecondsSince(freed));
    if (missed) ++passed_over;
    worker.ReplaceNewest();
  }
  PrintAndExit({Percentile(waits_ms, 50), std::ranges::max(waits_ms), passed_over});
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  if (argc != 4) gyre::bench::Die("usage: newcomer_probe ADDRESS BACKLOG NEWCOMERS");
  alarm(gyre::bench::kTimeoutSeconds);
  gyre::bench::TimeNewcomers(argv[1], std::stoll(argv[2]), std::stoi(argv[3]));
}
