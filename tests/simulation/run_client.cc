#include "tests/simulation/run_client.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"
#include "services/protocol/times.h"
#include "services/routing/locator.h"
#include "tests/simulation/keys.h"

namespace gyre::simulation {
namespace {

constexpr uint64_t kSender = 1000;

bool IsAnswered(const KeylessJob& job) { return job.refused || job.id != 0; }

}  // namespace

// Does what the gateway does for a stream.
class RunClient::Call {
 public:
  Call(Router& router, SendBack back, bool& aborted, RunClient& client)
      : back_(std::move(back)),
        aborted_(aborted),
        client_(client),
        requester(router, router, [this](const Answer& answer) { OnAnswer(answer); }),
        locator(
            router, router,
            [this](absl::StatusOr<Submission> jobs) {
              jobs.ok() ? requester.Submit(*std::move(jobs)) : Abort();
            },
            client.cluster_.owned_partitions()) {}

 private:
  void OnAnswer(const Answer& answer) {
    if (answer.aborted) return Abort();
    if (answer.reply.news.empty() && answer.head().has_report()) {
      Report(answer.tag, answer.head().report());
    }
    for (const JobNews& news : answer.reply.news) {
      v1::Report report;
      report.mutable_job()->set_id(FormatJobId(news.id));
      report.mutable_job()->set_status(news.status);
      report.mutable_job()->set_result(news.result);
      Report(news.tag, report);
    }
  }
  void Report(uint64_t tag, const v1::Report& report) {
    back_([&client = client_, tag, report] { client.Take(tag, report); });
  }
  void Abort() {
    back_([&aborted = aborted_] { aborted = true; });
  }

  const SendBack back_;
  bool& aborted_;
  RunClient& client_;

 public:
  Requester requester;
  Locator locator;
};

RunClient::RunClient(Cluster& cluster, History& history)
    : cluster_(cluster),
      world_(cluster.world()),
      jobs_(history.keyless),
      connection_(
          cluster,
          [this](Kernel& host, const SendBack& back, bool& aborted) {
            return std::make_shared<Call>(host.router(), back, aborted, *this);
          },
          /*break_odds=*/200) {}

void RunClient::Step() {
  if (connection_.Renew()) Resume();
  if (!connection_.open()) return;
  if (world_.Fault(250)) AddRun();
  if (!jobs_.empty() && world_.Fault(40)) Cancel(world_.Below(std::ssize(jobs_)));
  if (!jobs_.empty() && world_.Fault(40)) Await(world_.Below(std::ssize(jobs_)));
  if (world_.Fault(300)) {
    connection_.Send([token = NextToken()](Call& call) { call.locator.Forget(token); });
  }
  if (!world_.calm) return;
  while (finished_below_ < jobs_.size() && jobs_[finished_below_].finished()) ++finished_below_;
  for (size_t sequence = finished_below_; sequence < jobs_.size(); ++sequence) {
    const KeylessJob& job = jobs_[sequence];
    if (job.spec.kind() == kUnservedKind && !job.cancelling) Cancel(sequence);
    Await(sequence);
  }
}

void RunClient::Resume() {
  ++streams_;
  sent_below_ = jobs_.size();
  Send(0, jobs_.size());
  for (size_t sequence = 0; sequence < jobs_.size(); ++sequence) {
    KeylessJob& job = jobs_[sequence];
    if (job.id == 0 || job.finished()) continue;
    if (job.cancelling) Cancel(sequence);
    if (std::exchange(job.awaited, false)) Await(sequence);
  }
}

void RunClient::Await(size_t sequence) {
  KeylessJob& job = jobs_[sequence];
  if (job.id == 0 || job.finished() || std::exchange(job.awaited, true)) return;
  internal::Request wait;
  wait.set_wait(job.id);
  connection_.Send([sequence, wait](Call& call) { call.requester.Send(sequence, wait); });
}

void RunClient::AddRun() {
  constexpr std::array kKinds = {kWorkersKind, kHandlersKind, kUnservedKind};
  v1::JobSpec spec;
  spec.set_kind(world_.OneOf(kKinds));
  spec.set_group(cluster_.AnyGroup());
  const size_t first = jobs_.size();
  const bool awaited = world_.OneIn(2);
  const bool scattered = world_.OneIn(4);
  const int64_t longest = spec.kind() == kUnservedKind ? 2 * kMaxBacklog : 8;
  for (int64_t count = 1 + world_.Below(longest); count > 0; --count) {
    spec.set_payload(absl::StrCat("<", jobs_.size(), ".>"));
    if (scattered) GiveIdempotencyKey(spec, world_.Below(kPartitionsInUse));
    spec.clear_delay();
    // In whole microseconds, since the server takes less than one for no delay.
    if (world_.OneIn(10))
      SetDuration(*spec.mutable_delay(), absl::Microseconds(world_.Below(50'000)));
    jobs_.push_back({.spec = spec, .awaited = awaited});
  }
  Send(first, jobs_.size());
}

Token RunClient::NextToken() const {
  const uint64_t answered_below = std::ranges::find_if_not(jobs_, IsAnswered) - jobs_.begin();
  return {.sender = kSender, .answered_below = answered_below, .stream = streams_};
}

void RunClient::Send(size_t from, size_t to) {
  Submission batch{.token = NextToken(), .form = Submission::Form::kBriefNews};
  for (size_t sequence = from; sequence < to; ++sequence) {
    const KeylessJob& job = jobs_[sequence];
    if (!IsAnswered(job)) {
      batch.jobs.push_back(
          {.tag = sequence, .sequence = sequence, .spec = Spec(job.spec), .wait = job.awaited});
    }
    if (batch.jobs.empty() || (sequence + 1 < to && !world_.OneIn(20))) continue;
    connection_.Send(
        [batch, below = sent_below_](Call& call) { call.locator.Submit(batch, below); });
    batch.jobs.clear();
  }
}

void RunClient::Cancel(size_t sequence) {
  KeylessJob& job = jobs_[sequence];
  if (job.id == 0 || job.finished()) return;
  job.cancelling = true;
  internal::Request cancel;
  cancel.set_cancel(job.id);
  connection_.Send([sequence, cancel](Call& call) { call.requester.Send(sequence, cancel); });
}

void RunClient::Take(size_t sequence, const v1::Report& report) {
  KeylessJob& job = jobs_[sequence];
  const std::string& name = job.spec.payload();
  const absl::Status status = StatusOf(report);
  Trace(
      absl::StrCat(name, " is ", report.job().id(), " ", report.job().status(), status.ToString()));
  if (absl::IsResourceExhausted(status) && job.id == 0) {
    job.refused = true;
  } else if (absl::IsNotFound(status) && job.cancelling && cluster_.has_expiry()) {
    job.status = v1::JOB_STATUS_CANCELLED;
  } else if (status.ok()) {
    History::Saw(job, report.job());
  } else if (!absl::IsFailedPrecondition(status) || !job.cancelling) {
    Violation("guarantee 1: " + name + " got: " + report.message());
  }
}

}  // namespace gyre::simulation
