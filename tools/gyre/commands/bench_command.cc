// `gyre bench`.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "services/common/text.h"
#include "services/json/json_writer.h"
#include "tools/gyre/commands/commands.h"
#include "tools/gyre/commands/throwaway.h"
#include "tools/gyre/console/console.h"
#include "tools/gyre/submit/submitter.h"

namespace gyre {
namespace {

constexpr size_t kPayloadBytes = 100;
constexpr size_t kDistinctPayloads = size_t{1} << 20;
constexpr uint64_t kLoneJobs = 500;
constexpr size_t kAppendBytes = 4096;
constexpr absl::Duration kDiskTrial = absl::Seconds(1);

// The signal that asked the run to stop. It is raised again once everything has been removed.
std::atomic<int> stop_signal = 0;

absl::Status CheckNotStopped() {
  return stop_signal == 0 ? absl::OkStatus() : absl::CancelledError("interrupted");
}

struct Figures {
  uint64_t jobs;
  uint64_t in_flight;
  double jobs_per_second;
  double p50_ms;
  double p99_ms;
  double max_ms;
};

// Keeps `in_flight` echo jobs unfinished, and times each from its sending to its outcome.
class EchoFeed final : public JobFeed {
 public:
  EchoFeed(uint64_t jobs, uint64_t in_flight)
      : in_flight_(in_flight), noise_(kDistinctPayloads + kPayloadBytes, '\0'), times_ns_(jobs) {
    absl::InsecureBitGen random;
    for (char& byte : noise_) byte = static_cast<char>(random());
  }

  uint64_t size() const override { return times_ns_.size(); }
  bool HasRoomFor(uint64_t sequence) const override { return sequence - done_ < in_flight_; }

  void Fill(uint64_t sequence, v1::JobSpec& job) override {
    job.set_kind("echo");
    job.mutable_payload()->assign(Payload(sequence));
    if (sequence < sent_) return;
    times_ns_[sent_++] = NowNs();
    if (sequence == 0) started_ns_ = times_ns_[0];
  }

  void OnWaiting(const v1::Job& job) override {
    if (job.unserved()) status_.Update(absl::FailedPreconditionError("no handler serves echo"));
  }

  void OnDone(const v1::Report& report) override {
    ++done_;
    ended_ns_ = NowNs();
    times_ns_[report.sequence()] = ended_ns_ - times_ns_[report.sequence()];
    const v1::Job& job = report.job();
    if (report.code() != 0) {
      status_.Update(RefusalIn(report));
    } else if (job.status() != v1::JOB_STATUS_SUCCEEDED ||
               job.result() != Payload(report.sequence())) {
      status_.Update(
          absl::AbortedError(Printable("job " + job.id() + " did not echo its payload")));
    }
  }

  absl::Status Flush() override {
    status_.Update(CheckNotStopped());
    return status_;
  }

  // Call it once every job is done.
  Figures Sum() {
    std::sort(times_ns_.begin(), times_ns_.end());
    const auto percentile_ms = [this](size_t rank) {
      return static_cast<double>(times_ns_[(size() * rank + 99) / 100 - 1]) / 1e6;
    };
    const double seconds = static_cast<double>(ended_ns_ - started_ns_) / 1e9;
    return {size(),
            in_flight_,
            static_cast<double>(size()) / seconds,
            percentile_ms(50),
            percentile_ms(99),
            percentile_ms(100)};
  }

 private:
  static int64_t NowNs() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

  // Random, so that a result can be told from its neighbours'.
  std::string_view Payload(uint64_t sequence) const {
    return std::string_view(noise_).substr(sequence * 101 % kDistinctPayloads, kPayloadBytes);
  }

  const uint64_t in_flight_;
  std::string noise_;
  // When each job was sent, and once it is done, how long it took.
  std::vector<int64_t> times_ns_;
  uint64_t sent_ = 0;
  uint64_t done_ = 0;
  int64_t started_ns_ = 0;
  int64_t ended_ns_ = 0;
  absl::Status status_;
};

absl::StatusOr<Figures> RunJobs(ServerApi& api, uint64_t jobs, uint64_t in_flight) {
  ShowProgress(absl::StrCat("running ", jobs, " jobs, ", in_flight, " at a time"));
  EchoFeed feed(jobs, in_flight);
  if (absl::Status status = Submit(api.connection(), feed, /*wait=*/true).status; !status.ok()) {
    return status;
  }
  return feed.Sum();
}

// What a queue that flushes once for each job could do at best.
absl::StatusOr<double> MeasureFlushesPerSecond(const std::string& folder) {
  ShowProgress("measuring the disk");
  const std::string failure = "cannot write in " + Printable(folder);
  const Fd file(
      open((folder + "/appends").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.valid()) return FileError(failure);
  const std::string block(kAppendBytes, 'x');
  const absl::Time started = SteadyNow();
  double flushes = 0;
  for (; SteadyNow() - started < kDiskTrial; ++flushes) {
    if (write(file.get(), block.data(), block.size()) < 0 || fdatasync(file.get()) != 0) {
      return FileError(failure);
    }
  }
  return flushes / absl::ToDoubleSeconds(SteadyNow() - started);
}

JsonObject AsJson(const Figures& figures) {
  JsonObject json;
  json.Integer("jobs", figures.jobs)
      .Integer("in_flight", figures.in_flight)
      .Number("jobs_per_second", figures.jobs_per_second)
      .Number("p50_ms", figures.p50_ms)
      .Number("p99_ms", figures.p99_ms)
      .Number("max_ms", figures.max_ms);
  return json;
}

std::string AsRow(const Figures& figures) {
  return absl::StrFormat("%9d  %9d  %9.0f  %8.2f  %8.2f  %8.2f\n", figures.jobs, figures.in_flight,
                         figures.jobs_per_second, figures.p50_ms, figures.p99_ms, figures.max_ms);
}

// Returns the report, to print once there is nothing left to clean up.
absl::StatusOr<std::string> Bench(const ClientOptions& client, const BenchOptions& options) {
  ThrowawayFolder folder;
  if (absl::Status status = folder.Create(options.dir); !status.ok()) return status;
  const absl::StatusOr<double> before = MeasureFlushesPerSecond(folder.path());
  if (!before.ok()) return before.status();
  if (struct statfs disk{};
      statfs(folder.path().c_str(), &disk) == 0 && disk.f_type == TMPFS_MAGIC) {
    Complain(Printable(options.dir) + " is in memory, where nothing is durable; see --dir");
  }

  ThrowawayServer server;
  if (client.server.empty()) {
    if (absl::Status status = server.Start(folder.path(), options.kernels); !status.ok()) {
      return status;
    }
  }
  ServerApi api = client.server.empty() ? ServerApi(server.address(), ClientCredentials())
                                        : ServerApi(client.server);
  const absl::StatusOr<v1::StatusResponse> node = api.Status();
  if (!node.ok()) return node.status();
  const absl::StatusOr<Figures> lone = RunJobs(api, std::min(options.jobs, kLoneJobs), 1);
  if (!lone.ok()) return lone.status();
  const absl::StatusOr<Figures> batched = RunJobs(api, options.jobs, options.in_flight);
  if (!batched.ok()) return batched.status();
  // The better of two trials counts, so that a slow moment of the disk cannot flatter the ratio.
  const absl::StatusOr<double> after = MeasureFlushesPerSecond(folder.path());
  if (!after.ok()) return after.status();

  const double flushes = std::max(*before, *after);
  const double ratio = batched->jobs_per_second / flushes;
  if (client.json) {
    return AsJson(*batched)
        .Integer("kernels", node->kernels_size())
        .Number("flushes_per_second", flushes)
        .Number("jobs_per_flush", ratio)
        .Object("one_at_a_time", AsJson(*lone))
        .Line();
  }
  return absl::StrFormat(
      "Durable echo jobs of %d bytes on %d kernel%s, timed from sending to outcome. All ran.\n\n"
      "     JOBS  IN FLIGHT     JOBS/S    P50 MS    P99 MS    MAX MS\n%s%s\n"
      "The disk under %s does %.0f 4 KiB appends with fdatasync a second.\n"
      "Throughput is %.1f times that.\n",
      kPayloadBytes, node->kernels_size(), node->kernels_size() == 1 ? "" : "s", AsRow(*batched),
      AsRow(*lone), Printable(options.dir), flushes, ratio);
}

}  // namespace

absl::Status BenchCommand(const ClientOptions& client, const BenchOptions& options) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(signal, [](int received) { stop_signal = received; });
  }
  const absl::StatusOr<std::string> report = Bench(client, options);
  ShowProgress("");
  if (stop_signal != 0) {
    std::signal(stop_signal, SIG_DFL);
    std::raise(stop_signal);
  }
  return report.ok() ? Print(*report) : report.status();
}

}  // namespace gyre
