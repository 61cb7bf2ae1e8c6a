#include "tools/bench/jobs/load.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <ctime>
#include <thread>

#include "tools/bench/jobs/probe.h"

namespace gyre::bench {
namespace {

using Queues = std::vector<std::unique_ptr<Queue>>;

constexpr auto kPause = std::chrono::milliseconds(1);
// With no job finished for this long, one has been lost.
constexpr auto kTimeout = std::chrono::seconds(60);

Options ReadOptions(int argc, char** argv) {
  Options options;
  CLI::App app;
  app.add_option("address", options.address, "Where the queue is")->required();
  app.add_option("--seconds", options.seconds, "Stop submitting after this long");
  app.add_option("--jobs", options.jobs, "Stop submitting after this many: whole batches");
  app.add_option("--batch", options.batch, "Jobs in a submission, and slots of a worker");
  app.add_option("--in-flight", options.in_flight, "The most jobs that may be unfinished");
  app.add_option("--rate", options.rate, "Jobs a second; by default as many as the queue takes");
  app.add_flag("--backlog", options.backlog, "Submit them all first, and time only the workers");
  app.add_option("--kind", options.kind, "gyre: wait for another worker to echo the payloads");
  app.add_option("--keys", options.keys, "gyre: send jobs to this many actors of the plugin");
  app.add_option("--worker-keys", options.worker_keys,
                 "gyre: give its workers' jobs this many keys");
  app.add_flag("--idempotent", options.idempotent, "gyre: give each job an idempotency key");
  app.add_option("--keep", options.keep, "Redis: trim the stream to about this many entries");
  app.add_option("--park", options.park, "Workflows: wait for a signal; list the ids in this file");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return options;
}

class Load {
 public:
  explicit Load(const Options& options) : options_(options), ledger_(options.batch) {}

  void SubmitAll(const Queues& queues) {
    start_ = Clock::now();
    std::vector<std::jthread> threads;
    for (const auto& queue : queues) threads.emplace_back([&] { Submit(*queue); });
  }

  void StartWorkers(const Queues& queues) {
    for (const auto& queue : queues) {
      std::thread([&] { queue->Work(options_.batch, ledger_); }).detach();
    }
  }

  int64_t jobs() const { return std::min<int64_t>(numbered_, options_.jobs); }
  Ledger& ledger() { return ledger_; }

 private:
  void Submit(Queue& queue) {
    std::vector<std::string> payloads(options_.batch);
    while (Clock::now() < After(options_.seconds)) {
      int64_t number = NumberBatch();
      if (number >= options_.jobs) return;
      // At a fixed rate a job is timed from when it was due, however late it is sent.
      const Clock::time_point due =
          options_.rate > 0 ? After(static_cast<double>(number) / options_.rate) : Clock::now();
      std::this_thread::sleep_until(due);
      for (std::string& payload : payloads) Ledger::WritePayload(number++, due, payload);
      queue.Submit(payloads, ledger_);
    }
  }

  // Waits until there is room for a batch, and returns the number of its first job.
  int64_t NumberBatch() {
    while (true) {
      int64_t first = numbered_;
      if (options_.backlog || first >= options_.jobs ||
          first + options_.batch - ledger_.finished() <= options_.in_flight) {
        if (numbered_.compare_exchange_strong(first, first + options_.batch)) return first;
        continue;
      }
      if (Clock::now() > After(options_.seconds) + kTimeout) Die("some jobs never finished");
      std::this_thread::sleep_for(kPause);
    }
  }

  Clock::time_point After(double seconds) const {
    return start_ + std::chrono::nanoseconds(static_cast<int64_t>(seconds * 1e9));
  }

  const Options& options_;
  Ledger ledger_;
  Clock::time_point start_;
  std::atomic<int64_t> numbered_ = 0;
};

}  // namespace

void RunLoad(int argc, char** argv,
             const std::function<std::unique_ptr<Queue>(const Options&)>& connect) {
  const Options options = ReadOptions(argc, argv);
  const auto connect_all = [&] {
    Queues queues(kConnections);
    for (std::unique_ptr<Queue>& queue : queues) queue = connect(options);
    return queues;
  };
  Load load(options);
  const Queues submitters = connect_all();
  if (options.backlog) load.SubmitAll(submitters);
  AwaitGo(options.backlog ? "filled" : "ready");

  // A backlog's server has been restarted by now.
  const Queues workers = connect_all();
  const Clock::time_point start = Clock::now();
  const std::clock_t cpu_start = std::clock();
  load.StartWorkers(workers);
  if (!options.backlog) load.SubmitAll(submitters);
  load.ledger().AwaitFinished(load.jobs(), kTimeout);
  const double seconds = SecondsSince(start);
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;

  load.ledger().Check(load.jobs());
  std::printf("%ld %f %f %f %f\n", load.jobs(), seconds, cpu_seconds, load.ledger().LatencyUs(50),
              load.ledger().LatencyUs(99));
  std::fflush(stdout);
  // The workers never return.
  _exit(0);
}

}  // namespace gyre::bench
