// One attempt at a workflow, as a worker makes it: it replays the history against the script.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gyre/v1/workers.pb.h"
#include "tests/simulation/workflow.h"
#include "tests/simulation/world.h"

namespace gyre::simulation {

class WorkflowAttempt {
 public:
  WorkflowAttempt(World& world, SeenWorkflow& workflow, const v1::Assignment& assignment);

  // The one operation, call or outcome that it waits to hear of.
  const v1::WorkRequest& request() const { return request_; }

  // Each returns whether that is what it waited for, and there is a new request.
  bool Take(const v1::OperationResult& result);
  bool Take(const v1::Answer& answer);
  bool TakeRevocation();

 private:
  void Advance();
  // Each returns false if it has made a request, which must be answered first.
  bool Make(Move move);
  bool MakeStep(const std::string& name, bool fails_once);
  bool MakeWait(v1::EntryType type, const std::string& name, bool timed);
  bool MakeSignal();
  bool Await(const std::vector<uint32_t>& positions);
  bool MayBegin();
  void Undo();

  const v1::Entry* Find(v1::EntryType type, const std::string& name) const;
  v1::Operation& Operate();
  v1::NewEntry& Record(v1::EntryType type, const std::string& name);
  v1::Outcome& End();
  v1::JobSpec Tally() const;

  World& world_;
  SeenWorkflow& workflow_;
  const v1::Lease lease_;
  v1::HistoryState state_;
  std::vector<v1::Entry> entries_;
  size_t move_ = 0;
  std::vector<uint32_t> children_;
  uint32_t operations_ = 0;
  uint32_t calls_ = 0;
  v1::WorkRequest request_;
};

}  // namespace gyre::simulation
