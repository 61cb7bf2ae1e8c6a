// Times single workflows, and prints two numbers:
//
//   workflow_probe ADDRESS step N       the microseconds of a job's Nth step, and of a 10th
//   workflow_probe ADDRESS resume ID... the median and 99th percentile of the milliseconds that a
//                                       signal takes to reach the code of a parked workflow
//   workflow_probe ADDRESS children N   the seconds that a parent of N takes, and its assignments

#include <unistd.h>

#include <algorithm>
#include <span>
#include <thread>

#include "gyre/v1/jobs.grpc.pb.h"
#include "tools/bench/jobs/gyre_queue.h"
#include "tools/bench/jobs/probe.h"
#include "tools/bench/jobs/serial_worker.h"

namespace gyre::bench {
namespace {

using Attempt = SerialWorker::Attempt;
using Figures = std::pair<double, double>;

constexpr uint32_t kEarlyStep = 10;
constexpr uint32_t kTimedSteps = 101;
constexpr uint32_t kChildrenPerBatch = 1000;
constexpr char kChildKind[] = "child";
// A probe that takes this long has lost a job.
constexpr unsigned kTimeoutSeconds = 300;

class Client {
 public:
  explicit Client(const std::string& address) : stub_(NewChannel(address)) {}

  std::string Submit() {
    v1::SubmitRequest request;
    request.mutable_job()->set_kind(kWorkKind);
    return Call(&v1::Jobs::Stub::Submit, request).job().id();
  }

  // Its payload is the job's id.
  void Signal(const std::string& id) {
    v1::SignalRequest request;
    request.set_id(id);
    request.set_name(kSignalName);
    request.set_payload(id);
    Call(&v1::Jobs::Stub::Signal, request);
  }

 private:
  template <typename Request, typename Response>
  Response Call(grpc::Status (v1::Jobs::Stub::*method)(grpc::ClientContext*, const Request&,
                                                       Response*),
                const Request& request) {
    grpc::ClientContext context;
    Response response;
    const grpc::Status status = (stub_.*method)(&context, request, &response);
    if (!status.ok()) Die(status.error_message());
    return response;
  }

  v1::Jobs::Stub stub_;
};

double StepUs(SerialWorker& worker, Attempt& attempt) {
  const uint32_t position = attempt.operations;
  v1::Operation step;
  SetEmptyStep(*step.mutable_record(), position);
  const Clock::time_point start = Clock::now();
  EntryOf(worker.Operate(attempt, std::move(step)), position, v1::ENTRY_STATUS_SUCCEEDED);
  return 1e6 * SecondsSince(start);
}

// One job's steps around the `late`th take turns with the 10th steps of new jobs, so that a change
// in the machine's speed slows both alike.
Figures TimeSteps(const std::string& address, uint32_t late) {
  Client client(address);
  SerialWorker worker(address, kWorkKind, 2);
  Attempt old = worker.Take(client.Submit());
  while (old.operations + 1 + kTimedSteps / 2 < late) StepUs(worker, old);
  std::vector<double> late_us;
  std::vector<double> early_us;
  for (uint32_t turn = 0; turn < kTimedSteps; ++turn) {
    Attempt young = worker.Take(client.Submit());
    while (young.operations + 1 < kEarlyStep) StepUs(worker, young);
    if (turn % 2 == 0) late_us.push_back(StepUs(worker, old));
    early_us.push_back(StepUs(worker, young));
    if (turn % 2 == 1) late_us.push_back(StepUs(worker, old));
    worker.Succeed(young);
  }
  worker.Succeed(old);
  return {Percentile(late_us, 50), Percentile(early_us, 50)};
}

Figures TimeResumes(const std::string& address, std::span<const std::string> ids) {
  Client client(address);
  SerialWorker worker(address, kWorkKind, 1);
  std::vector<double> times_ms;
  for (const std::string& id : ids) {
    const Clock::time_point start = Clock::now();
    client.Signal(id);
    Attempt attempt = worker.Take(id);
    v1::Entry receive = worker.Replay(attempt).at(0);
    if (receive.status() == v1::ENTRY_STATUS_PENDING) {
      v1::Operation wait;
      wait.mutable_wait()->add_positions(0);
      receive = EntryOf(worker.Operate(attempt, std::move(wait)), 0, v1::ENTRY_STATUS_SUCCEEDED);
    }
    times_ms.push_back(1e3 * SecondsSince(start));
    if (receive.result() != id) Die(id + " got the wrong signal");
    worker.Succeed(attempt);
  }
  return {Percentile(times_ms, 50), Percentile(times_ms, 99)};
}

void Spawn(SerialWorker& worker, Attempt& parent, uint32_t children, Ledger& ledger) {
  std::vector<std::string> payloads;
  for (uint32_t first = 0; first < children; first += payloads.size()) {
    payloads.resize(std::min(kChildrenPerBatch, children - first));
    std::vector<v1::Operation> spawns(payloads.size());
    for (uint32_t i = 0; i < payloads.size(); ++i) {
      Ledger::WritePayload(first + i, Clock::now(), payloads[i]);
      v1::NewEntry& child = *spawns[i].mutable_record();
      child.set_type(v1::ENTRY_TYPE_CHILD);
      child.mutable_job()->set_kind(kChildKind);
      child.mutable_job()->set_payload(payloads[i]);
    }
    const std::vector<v1::OperationResult> results = worker.Operate(parent, std::move(spawns));
    for (uint32_t i = 0; i < payloads.size(); ++i) {
      ledger.Accepted(EntryOf(results[i], first + i, v1::ENTRY_STATUS_PENDING).job(), payloads[i]);
    }
  }
}

[[noreturn]] void EchoChildren(const std::string& address) {
  WorkStream stream(address, kChildKind, kChildrenPerBatch, WorkStream::Form::kPlain);
  while (true) {
    for (const v1::Assignment& child : stream.Exchange().assignments()) {
      v1::Outcome& outcome = *stream.request().add_outcomes();
      *outcome.mutable_lease() = child.lease();
      outcome.mutable_success()->set_result(child.payload());
    }
  }
}

v1::Wait WaitForPending(const std::vector<v1::Entry>& entries) {
  v1::Wait wait;
  for (const v1::Entry& entry : entries) {
    if (entry.status() == v1::ENTRY_STATUS_PENDING) wait.add_positions(entry.position());
  }
  return wait;
}

// No child runs before its parent has been suspended, so each ending has the chance to wake it.
Figures TimeChildren(const std::string& address, uint32_t children) {
  Client client(address);
  SerialWorker worker(address, kWorkKind, 1);
  Ledger ledger(children);
  const Clock::time_point start = Clock::now();
  const std::string id = client.Submit();
  Attempt parent = worker.Take(id);
  Spawn(worker, parent, children, ledger);
  v1::Wait join;
  for (uint32_t position = 0; position < children; ++position) join.add_positions(position);
  std::vector<v1::Entry> entries;
  int assignments = 1;
  for (; !join.positions().empty(); ++assignments) {
    worker.Suspend(parent, join);
    if (assignments == 1) std::thread(EchoChildren, address).detach();
    parent = worker.Take(id);
    entries = worker.Replay(parent);
    join = WaitForPending(entries);
  }
  worker.Succeed(parent);
  const double seconds = SecondsSince(start);
  for (const v1::Entry& child : entries) ledger.Finished(child.job(), child.result());
  ledger.Check(children);
  return {seconds, assignments};
}

Figures Probe(std::span<const std::string> words) {
  if (words.size() >= 3) {
    if (words[1] == "step") return TimeSteps(words[0], std::stoul(words[2]));
    if (words[1] == "resume") return TimeResumes(words[0], words.subspan(2));
    if (words[1] == "children") return TimeChildren(words[0], std::stoul(words[2]));
  }
  Die("usage: workflow_probe ADDRESS step N | resume ID... | children N");
}

}  // namespace
}  // namespace gyre::bench

int main(int argc, char** argv) {
  alarm(gyre::bench::kTimeoutSeconds);
  const auto [first, second] = gyre::bench::Probe(std::vector<std::string>(argv + 1, argv + argc));
  gyre::bench::PrintAndExit({first, second});
}
