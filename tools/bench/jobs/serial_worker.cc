#include "tools/bench/jobs/serial_worker.h"

#include <utility>

#include "tools/bench/jobs/ledger.h"

namespace gyre::bench {

const v1::WorkResponse& SerialWorker::Exchange() {
  const v1::WorkResponse& response = stream_.Exchange();
  for (const v1::Assignment& job : response.assignments()) assignments_.push_back(job);
  return response;
}

SerialWorker::Attempt SerialWorker::Take(const std::string& id) {
  while (assignments_.empty()) Exchange();
  Attempt attempt{std::move(assignments_.front())};
  assignments_.pop_front();
  if (attempt.id() != id) Die(attempt.id() + " was assigned in place of " + id);
  return attempt;
}

std::vector<v1::OperationResult> SerialWorker::Operate(Attempt& attempt,
                                                       std::vector<v1::Operation> operations) {
  const uint32_t first = attempt.operations;
  for (v1::Operation& operation : operations) {
    *operation.mutable_lease() = attempt.job.lease();
    operation.set_number(attempt.operations++);
    *stream_.request().add_operations() = std::move(operation);
  }
  std::vector<v1::OperationResult> results(operations.size());
  for (size_t answered = 0; answered < results.size();) {
    for (const v1::OperationResult& result : Exchange().results()) {
      if (result.lease().job() != attempt.id()) Die(result.lease().job() + " has a stray result");
      results.at(result.number() - first) = result;
      ++answered;
    }
  }
  return results;
}

v1::OperationResult SerialWorker::Operate(Attempt& attempt, v1::Operation operation) {
  return std::move(Operate(attempt, std::vector{std::move(operation)}).front());
}

std::vector<v1::Entry> SerialWorker::Replay(Attempt& attempt) {
  std::vector<v1::Entry> entries;
  while (entries.size() < attempt.job.history().entries()) {
    v1::Operation read;
    read.set_read(entries.size());
    v1::OperationResult page = Operate(attempt, std::move(read));
    if (page.entries().empty()) Die(attempt.id() + " has lost entries");
    for (v1::Entry& entry : *page.mutable_entries()) entries.push_back(std::move(entry));
  }
  return entries;
}

void SerialWorker::Succeed(const Attempt& attempt) {
  AddOutcome(attempt).mutable_success();
  AwaitReceipt();
}

void SerialWorker::Suspend(const Attempt& attempt, const v1::Wait& wait) {
  *AddOutcome(attempt).mutable_suspension()->add_waits() = wait;
  AwaitReceipt();
}

v1::Outcome& SerialWorker::AddOutcome(const Attempt& attempt) {
  v1::Outcome& outcome = *stream_.request().add_outcomes();
  *outcome.mutable_lease() = attempt.job.lease();
  return outcome;
}

void SerialWorker::AwaitReceipt() {
  while (Exchange().receipts().empty()) {
  }
}

}  // namespace gyre::bench
