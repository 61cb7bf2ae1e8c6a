#include "tools/gyre/submit/send_window.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <vector>

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr uint64_t kSender = 7;
constexpr absl::Time kStart = absl::UnixEpoch();

// Its jobs take turns between two keys.
struct Feed final : JobFeed {
  explicit Feed(uint64_t jobs, size_t bytes = 1) : jobs(jobs), bytes(bytes) {}

  uint64_t size() const override { return jobs; }
  void Fill(uint64_t sequence, v1::JobSpec& job) override {
    job.set_kind("echo");
    job.set_key(sequence % 2 == 0 ? "even" : "odd");
    job.set_payload(std::string(bytes, 'x'));
  }
  void OnDone(const v1::Report& report) override {
    EXPECT_TRUE(done.emplace(report.sequence(), report).second);
  }

  uint64_t jobs;
  size_t bytes;
  std::map<uint64_t, v1::Report> done;
};

v1::Report ReportOf(uint64_t sequence, v1::JobStatus status) {
  v1::Report report;
  report.set_sequence(sequence);
  report.mutable_job()->set_id(std::to_string(sequence));
  report.mutable_job()->set_status(status);
  return report;
}

void Tell(SendWindow& window, v1::Report report) { window.OnReport(report); }

// The first sequence and the size of each batch that the window will send now.
std::vector<std::pair<uint64_t, int>> Batches(SendWindow& window, absl::Time now = kStart) {
  std::vector<std::pair<uint64_t, int>> batches;
  for (v1::SubmitStreamRequest request; window.Next(now, request).value();) {
    batches.emplace_back(request.sender().first_sequence(), request.jobs_size());
  }
  return batches;
}

TEST(SendWindow, StopsAtItsCountUntilTheOldestJobIsAnswered) {
  Feed feed(20'000);
  SendWindow window(feed, /*wait=*/true, kSender);
  EXPECT_THAT(Batches(window).front(), Pair(0, SendWindow::kBatchJobs));
  EXPECT_EQ(window.sent_below(), SendWindow::kUnansweredJobs);
  Tell(window, ReportOf(1, v1::JOB_STATUS_QUEUED));
  EXPECT_THAT(Batches(window), IsEmpty());
  Tell(window, ReportOf(0, v1::JOB_STATUS_QUEUED));
  EXPECT_THAT(Batches(window), ElementsAre(Pair(SendWindow::kUnansweredJobs, 2)));
}

TEST(SendWindow, LargeJobsTravelAloneAndFewAtOnce) {
  Feed feed(10, SendWindow::kUnansweredBytes / 2);
  SendWindow window(feed, /*wait=*/false, kSender);
  EXPECT_THAT(Batches(window), ElementsAre(Pair(0, 1), Pair(1, 1)));
  Tell(window, ReportOf(1, v1::JOB_STATUS_QUEUED));
  EXPECT_THAT(Batches(window), ElementsAre(Pair(2, 1)));
}

TEST(SendWindow, ANewStreamResumesWaitsAndGetsOnlyTheUnansweredJobs) {
  Feed feed(6);
  SendWindow window(feed, /*wait=*/true, kSender);
  Batches(window);
  v1::Report duplicate = ReportOf(0, v1::JOB_STATUS_RUNNING);
  duplicate.set_duplicate(true);
  Tell(window, duplicate);
  Tell(window, ReportOf(3, v1::JOB_STATUS_SUCCEEDED));

  window.Rewind();
  v1::SubmitStreamRequest request;
  ASSERT_TRUE(window.Next(kStart, request).value());
  EXPECT_THAT(request.resume_waits(), ElementsAre(Pair(0, "0")));
  EXPECT_EQ(request.sender().answered_below(), 1);
  EXPECT_THAT(Batches(window), ElementsAre(Pair(1, 2), Pair(4, 2)));
  Tell(window, ReportOf(0, v1::JOB_STATUS_SUCCEEDED));
  EXPECT_TRUE(feed.done.at(0).duplicate());
}

TEST(SendWindow, NeverResendsAfterFiveMinutes) {
  Feed feed(1);
  SendWindow window(feed, /*wait=*/true, kSender);
  Batches(window);
  window.Rewind();
  EXPECT_THAT(Batches(window, kStart + absl::Seconds(299)), ElementsAre(Pair(0, 1)));
  window.Rewind();
  v1::SubmitStreamRequest request;
  EXPECT_TRUE(absl::IsDeadlineExceeded(window.Next(kStart + absl::Minutes(5), request).status()));

  // A wait has no such limit.
  Tell(window, ReportOf(0, v1::JOB_STATUS_RUNNING));
  window.Rewind();
  EXPECT_THAT(Batches(window, kStart + absl::Hours(5)), ElementsAre(Pair(1, 0)));
}

TEST(SendWindow, AJobDoesNotOvertakeARefusedOneOnANewStream) {
  Feed feed(6);
  SendWindow window(feed, /*wait=*/false, kSender);
  Batches(window);
  v1::Report refusal;
  refusal.set_sequence(2);
  refusal.set_code(static_cast<int>(absl::StatusCode::kResourceExhausted));
  Tell(window, refusal);

  window.Rewind();
  EXPECT_THAT(Batches(window), ElementsAre(Pair(0, 2), Pair(3, 1), Pair(5, 1)));
  EXPECT_EQ(feed.done.at(4).code(), refusal.code());
}

// Plays a server for one stream, which delivers some of its reports, shuffled, and then breaks.
void ServeBadly(SendWindow& window, std::mt19937& random, std::set<uint64_t>& answered) {
  window.Rewind();
  std::vector<v1::Report> reports;
  uint64_t next = 0;
  for (v1::SubmitStreamRequest request; window.Next(kStart, request).value();) {
    for (const auto& [sequence, id] : request.resume_waits()) {
      EXPECT_EQ(id, std::to_string(sequence));
      reports.push_back(ReportOf(sequence, v1::JOB_STATUS_SUCCEEDED));
    }
    for (int i = 0; i < request.jobs_size(); ++i) {
      const uint64_t sequence = request.sender().first_sequence() + i;
      for (; next < sequence; ++next) EXPECT_TRUE(answered.contains(next)) << "skipped " << next;
      EXPECT_EQ(next++, sequence);
      EXPECT_FALSE(answered.contains(sequence));
      reports.push_back(ReportOf(sequence, v1::JOB_STATUS_QUEUED));
      reports.push_back(ReportOf(sequence, v1::JOB_STATUS_SUCCEEDED));
    }
  }
  std::shuffle(reports.begin(), reports.end(), random);
  reports.resize(random() % (reports.size() + 1));
  for (v1::Report& report : reports) {
    answered.insert(report.sequence());
    window.OnReport(report);
  }
}

TEST(SendWindow, EveryJobIsDoneOnceHoweverStreamsBreak) {
  for (uint32_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Feed feed(1'500);
    SendWindow window(feed, /*wait=*/true, kSender);
    std::set<uint64_t> answered;
    for (int stream = 0; stream < 100 && !window.done(); ++stream) {
      ServeBadly(window, random, answered);
    }
    EXPECT_TRUE(window.done());
    EXPECT_EQ(feed.done.size(), feed.size());
  }
}

}  // namespace
}  // namespace gyre
