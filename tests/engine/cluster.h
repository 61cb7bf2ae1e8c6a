// Kernels without their processes or gRPC: real engines, stores and sockets on one loop, with a
// wall clock that the test sets and a supervisor's plans that the test writes.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/internal/control.pb.h"
#include "services/engine/engine.h"
#include "services/routing/peers.h"
#include "tests/engine/scratch_store.h"

namespace gyre {

// What a test can do to a kernel's commits, from any thread.
struct Disk {
  std::atomic<bool> stuck = false;
  std::atomic<bool> checkpoints_stuck = false;
  std::atomic<bool> reads_stuck = false;
  std::atomic<bool> full = false;
  std::atomic<int> appends = 0;  // Begun.
  std::atomic<int> actors_read = 0;
};

struct TestKernel {
  std::string address;
  uint64_t settled = 0;
  absl::Status failure;
  std::unique_ptr<KernelStats> stats = std::make_unique<KernelStats>();
  KindRegistry kinds{*stats};
  std::unique_ptr<Peers> peers;
  std::optional<Spawned<Engine>> engine;

  Store& store() const { return (*engine)->store(); }
};

// A client of one kernel. It must go before that kernel does.
class Client {
 public:
  explicit Client(Router& router);

  void Submit(const v1::JobSpec& job, size_t copies);
  bool idle() const { return requester_.idle(); }

  // Returns the request's tag.
  uint64_t Send(const internal::Request& request);
  void SendTo(uint64_t incarnation, const internal::Request& request);

  // By tag.
  std::vector<std::vector<internal::Reply>> replies;
  std::vector<Leased> leased;

 private:
  Requester requester_;
};

// Its destructor turns the loop, so whatever its handlers use must outlive it.
class Cluster {
 public:
  Cluster();
  ~Cluster();

  // These apply to the kernels that start afterwards.
  Settings settings;
  Retention retention;
  StoreOptions store_options{.checkpoint_every = absl::Milliseconds(5)};
  std::vector<Handler> handlers;

  Disk disk;
  absl::Duration clock_offset;
  std::optional<absl::Time> clock_stopped_at;

  // Each returns once the partitions have been shared out again.
  uint64_t Start();
  void Crash(uint64_t incarnation, const std::vector<internal::Suspect>& suspects = {});
  void Retire(uint64_t incarnation);
  // Crashes all kernels, and starts one.
  void Restart();

  std::vector<uint64_t> incarnations() const;
  Router& router() { return kernels_.begin()->second->peers->router(); }
  TestKernel& kernel(uint64_t incarnation) { return *kernels_.at(incarnation); }
  TestKernel& first() { return *kernels_.begin()->second; }
  // Over the kernels that live.
  int64_t Sum(const std::string& kind, Stat KindStats::*stat);

  // Ends the test program if the condition takes a minute.
  void RunUntil(const std::function<bool()>& condition);
  void Turn() { loop_->Run(RunMode::kNoWait); }

  // The last reply.
  internal::Reply Ask(const internal::Request& request);
  v1::Job Submit(const v1::JobSpec& job);
  void SubmitCopies(const v1::JobSpec& job, size_t copies);
  // From the first kernel.
  std::vector<Leased> Pull(const internal::Request& pull);
  v1::Job Get(const std::string& id);
  v1::Job Wait(const std::string& id);
  v1::Report Cancel(const std::string& id);
  v1::Report Retry(const std::string& id);
  std::string State(const std::string& kind, const std::string& key);
  std::vector<v1::Job> List(v1::ListRequest filter = {});

 private:
  void Plan(uint64_t without = 0);

  ScratchStore store_;
  std::unique_ptr<Pool> pool_;
  std::unique_ptr<Loop> loop_;
  internal::Plan plan_;
  std::map<uint64_t, std::unique_ptr<TestKernel>> kernels_;
};

v1::JobSpec JobFor(const std::string& kind, const std::string& key = "",
                   const std::string& payload = "");
internal::Request Submission(const v1::JobSpec& job, bool wait = false);
// With a ticket, it waits until there is a job.
internal::Request PullOf(const std::string& kind, uint32_t slots = 1, uint64_t ticket = 0);

}  // namespace gyre
