// A worker that is driven by straight-line code, for timing one workflow.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "tools/bench/jobs/work_stream.h"

namespace gyre::bench {

// Used by one thread. Each method blocks, and anything unexpected ends the program.
class SerialWorker {
 public:
  struct Attempt {
    const std::string& id() const { return job.lease().job(); }

    v1::Assignment job;
    uint32_t operations = 0;
  };

  SerialWorker(const std::string& address, const std::string& kind, uint32_t slots)
      : stream_(address, kind, slots, WorkStream::Form::kPlain) {}

  // The next assignment, which must be of this job.
  Attempt Take(const std::string& id);
  // Sends them in one batch, and returns their results in their order.
  std::vector<v1::OperationResult> Operate(Attempt& attempt, std::vector<v1::Operation> operations);
  v1::OperationResult Operate(Attempt& attempt, v1::Operation operation);
  // The history that the attempt began with, as a replay reads it.
  std::vector<v1::Entry> Replay(Attempt& attempt);

  // Each returns once the outcome is durable.
  void Succeed(const Attempt& attempt);
  void Suspend(const Attempt& attempt, const v1::Wait& wait);

 private:
  v1::Outcome& AddOutcome(const Attempt& attempt);
  void AwaitReceipt();
  const v1::WorkResponse& Exchange();

  WorkStream stream_;
  std::deque<v1::Assignment> assignments_;
};

}  // namespace gyre::bench
