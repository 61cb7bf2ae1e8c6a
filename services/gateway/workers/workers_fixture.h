// For tests: a broker on a simulated loop, with fake kernels behind it and workers in front.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernel/testing.h"
#include "services/gateway/workers/fake_kernels.h"
#include "services/gateway/workers/worker.h"
#include "services/protocol/wire.h"

namespace gyre {

// The far end of a stream.
struct TestWorker {
  explicit TestWorker(Broker& broker) : worker(broker, [] {}) {}

  void Read() {
    while (const std::optional<std::string> encoded = worker.NextResponse()) {
      largest_response = std::max(largest_response, encoded->size());
      v1::WorkResponse response;
      ASSERT_TRUE(Decode(*encoded, response));
      for (const v1::Assignment& job : response.assignments()) running.push_back(job.lease());
      heard.MergeFrom(response);
    }
  }

  void SetSlots(uint32_t slots) {
    v1::WorkRequest request;
    request.set_slots(slots);
    worker.Take(request);
  }

  void Finish(const v1::Lease& lease) {
    v1::WorkRequest request;
    *request.add_outcomes()->mutable_lease() = lease;
    request.mutable_outcomes(0)->mutable_success();
    worker.Take(request);
  }

  void FinishAll() {
    for (const v1::Lease& lease : std::exchange(running, {})) Finish(lease);
  }

  void Call(const v1::Lease& lease, uint32_t number) {
    v1::WorkRequest request;
    v1::Call& call = *request.add_calls();
    *call.mutable_lease() = lease;
    call.set_number(number);
    call.mutable_job()->set_kind("callee");
    worker.Take(request);
  }

  // kUnknown until it has ended.
  absl::StatusCode code() const { return worker.ending().value_or(absl::UnknownError("")).code(); }
  std::string reason() const { return std::string(worker.ending().value().message()); }

  Worker worker;
  bool reads = true;
  std::vector<v1::Lease> running;
  v1::WorkResponse heard;
  size_t largest_response = 0;
};

class WorkersTest : public ::testing::Test {
 protected:
  void Pass(absl::Duration time = absl::Milliseconds(1)) {
    bool passed = false;
    Timer timer(sim_.loop());
    timer.Start(time, [&] { passed = true; });
    sim_.RunUntil([&] { return passed; });
    for (TestWorker& peer : peers_) {
      if (peer.reads) peer.Read();
    }
  }

  TestWorker& Connect(uint32_t slots, const std::vector<std::string>& kinds = {"a"},
                      const std::vector<v1::Lease>& held = {}) {
    v1::WorkRequest request;
    request.mutable_hello()->mutable_kinds()->Add(kinds.begin(), kinds.end());
    request.mutable_hello()->mutable_held()->Add(held.begin(), held.end());
    request.set_slots(slots);
    TestWorker& peer = peers_.emplace_back(broker_);
    peer.worker.Take(request);
    Pass();
    return peer;
  }

  // Spreads them over the kernels.
  void AddJobs(int count, const FakeKernels::Job& job = {"a"}) {
    for (int i = 0; i < count; ++i) fake_.Add(i % 4 + 1, job);
  }

  FakeKernels::Job& JobOf(const v1::Lease& lease) { return fake_.jobs.at(lease.job()); }

  int Finished() const {
    int count = 0;
    for (const auto& [id, job] : fake_.jobs) count += job.finished ? 1 : 0;
    return count;
  }

  int Pulls() const {
    int count = 0;
    for (const auto& [member, kernel] : fake_.kernels) count += kernel.pulls;
    return count;
  }

  SimulatedLoop sim_;
  const std::unique_ptr<KernelStats> stats_ = std::make_unique<KernelStats>();
  const ServiceHost host_{sim_.loop(), stats_->services};
  FakeKernels fake_{host_};
  KindRegistry registry_{*stats_};
  const Spawned<Broker> service_{host_, fake_.router, registry_,
                                 WorkerTerms{.handled_kinds = {"echo"}}};
  Broker& broker_ = *service_;
  std::deque<TestWorker> peers_;
};

}  // namespace gyre
