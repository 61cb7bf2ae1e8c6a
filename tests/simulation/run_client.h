// Submits runs of jobs without keys, as a sender that marks its resends. Some are delayed, and some
// are cancelled. Those of a kind that nobody serves pile up until runs are partly refused. Half of
// the runs are not waited for until later, which lets the engine keep them as ranges. Some have
// idempotency keys, so that one submission has jobs for many partitions.
#pragma once

#include <deque>

#include "tests/simulation/connection.h"
#include "tests/simulation/history.h"

namespace gyre::simulation {

class RunClient {
 public:
  RunClient(Cluster& cluster, History& history);

  void Step();

 private:
  class Call;

  void Resume();
  void AddRun();
  // Sends those in the range that have had no answer, in batches that are cut at random.
  Token NextToken() const;
  void Send(size_t from, size_t to);
  void Await(size_t sequence);
  void Cancel(size_t sequence);
  void Take(size_t sequence, const v1::Report& report);

  Cluster& cluster_;
  World& world_;
  std::deque<KeylessJob>& jobs_;
  uint32_t streams_ = 0;
  size_t sent_below_ = 0;
  size_t finished_below_ = 0;
  Connection<Call> connection_;
};

}  // namespace gyre::simulation
