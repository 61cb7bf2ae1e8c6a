// What waits to be written to one worker, gathered into responses of a size that any client takes.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "services/protocol/work_stream.h"

namespace gyre {

// Its owner bounds it. Not thread-safe.
class ResponseQueue {
 public:
  // Roughly.
  size_t bytes() const { return bytes_; }

  // It also settles the form of all responses.
  void Welcome(v1::Welcome welcome);
  void Assign(Leased leased);
  void Record(const LeaseKey& lease) { Open(kItemBytes).recorded.push_back(lease); }
  void Record(const StepResult& step) { Open(kItemBytes).steps.push_back(step); }
  // These four leave out a lease's id if that is absurd.
  void Refuse(const v1::Lease& lease, const std::string& refusal);
  void Revoke(const v1::Lease& lease, const std::string& reason);
  void Answer(const v1::Lease& lease, uint32_t number, v1::Report report);
  void Answer(const v1::Lease& lease, uint32_t number, v1::OperationResult result);

  // An encoded WorkResponse.
  std::optional<std::string> Pop();

  // Drops the assignments, answers and results, which are the bulk of it, and returns the
  // assignments' leases.
  std::vector<LeaseKey> Shed();

 private:
  static constexpr size_t kItemBytes = 48;

  struct Response {
    WorkNews news;
    size_t bytes = 0;
  };

  // The response that an item of this size is to go in.
  WorkNews& Open(size_t bytes);

  bool compact_ = false;
  std::deque<Response> responses_;
  size_t bytes_ = 0;
};

}  // namespace gyre
