// shares_probe ADDRESS SECONDS: runs the backlogs of two groups on one worker, which keeps a job of
// one for 10 ms and a job of the other for 1 s. It prints the percentage of all its slots' time
// that the quick group had in those seconds, and then the slow group's.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "gyre/v1/workers.grpc.pb.h"
#include "tools/bench/flow/feed.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/probe.h"

namespace gyre::bench {
namespace {

using std::chrono::milliseconds;

constexpr int64_t kSlots = 16;
// The server learns how long a group's jobs take only by running some.
constexpr auto kWarmUp = std::chrono::seconds(2);

struct Tenant {
  std::string group;
  milliseconds job_length;
  // Between the start and the end of the measurement.
  Clock::duration slot_time{};
};
using Tenants = std::array<Tenant, 2>;

class SleepingWorker {
 public:
  SleepingWorker(const std::string& address, Tenants& tenants)
      : tenants_(tenants), stream_(v1::Workers::Stub(NewChannel(address)).Work(&context_)) {
    v1::WorkRequest hello;
    hello.mutable_hello()->add_kinds(kWorkKind);
    hello.set_slots(kSlots);
    stream_->Write(hello);
    std::thread([this] { Read(); }).detach();
  }

  // Returns once no job is left that arrived before `end`.
  void Measure(Clock::time_point start, Clock::time_point end) {
    std::unique_lock lock(mutex_);
    const auto counts = [end](const auto& each) { return each.second.arrived < end; };
    while (Clock::now() < end || std::ranges::any_of(running_, counts)) {
      const Clock::time_point due = running_.empty() ? end : running_.begin()->first;
      arrival_.wait_until(lock, due);
      v1::WorkRequest request;
      const Clock::time_point now = Clock::now();
      while (!running_.empty() && running_.begin()->first <= now) {
        Sleeper job = std::move(running_.extract(running_.begin()).mapped());
        job.tenant->slot_time += std::clamp(now, start, end) - std::clamp(job.arrived, start, end);
        v1::Outcome& outcome = *request.add_outcomes();
        *outcome.mutable_lease() = std::move(job.lease);
        outcome.mutable_success();
      }
      if (request.outcomes().empty()) continue;
      lock.unlock();
      stream_->Write(request);
      lock.lock();
    }
  }

 private:
  struct Sleeper {
    v1::Lease lease;
    Tenant* tenant;
    Clock::time_point arrived;
  };

  [[noreturn]] void Read() {
    v1::WorkResponse response;
    while (stream_->Read(&response)) {
      if (!response.revocations().empty()) Die(response.revocations(0).reason());
      const Clock::time_point now = Clock::now();
      const std::lock_guard lock(mutex_);
      for (const v1::Assignment& job : response.assignments()) {
        auto* const tenant = std::ranges::find(tenants_, job.group(), &Tenant::group);
        if (tenant == tenants_.end()) Die(job.lease().job() + " has lost its group");
        running_.emplace(now + tenant->job_length, Sleeper{job.lease(), tenant, now});
        arrival_.notify_one();
      }
    }
    Die("the server ended the worker's stream");
  }

  Tenants& tenants_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::WorkRequest, v1::WorkResponse>> stream_;
  std::mutex mutex_;
  std::condition_variable arrival_;
  // By when each is to end.
  std::multimap<Clock::time_point, Sleeper> running_;
};

[[noreturn]] void MeasureShares(const std::string& address, std::chrono::seconds length) {
  Tenants tenants = {{{"quick", milliseconds(10)}, {"slow", milliseconds(1000)}}};
  for (const Tenant& tenant : tenants) {
    // Twice what would fill all slots, so that no kernel runs out of them.
    const int64_t jobs = 2 * kSlots * ((kWarmUp + length) / tenant.job_length);
    Ledger ledger(jobs);
    const auto describe = [&](int64_t place) { return FedJob{place, tenant.group}; };
    Feed(address, jobs, describe, ledger);
  }
  SleepingWorker worker(address, tenants);
  const Clock::time_point start = Clock::now() + kWarmUp;
  worker.Measure(start, start + length);
  const double whole = kSlots * ToSeconds(length);
  PrintAndExit({100 * ToSeconds(tenants[0].slot_time) / whole,
                100 * ToSeconds(tenants[1].slot_time) / whole});
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  if (argc != 3) gyre::bench::Die("usage: shares_probe ADDRESS SECONDS");
  gyre::bench::MeasureShares(argv[1], std::chrono::seconds(std::stoi(argv[2])));
}
