#include "services/protocol/commit_writer.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace gyre {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

constexpr JobId kFirst = MakeJobId(1000, 9);

void Accept(CommitWriter& writer, uint64_t place, const std::string& payload) {
  v1::JobSpec job;
  job.set_kind("mail");
  job.set_payload(payload);
  job.set_priority(2);
  const JobId id = IdInRun(kFirst, place);
  writer.Accept(id, 5, Spec(job), {}, v1::JOB_STATUS_QUEUED, TickOf(id));
  writer.KeepReceipt({.sender = 3, .sequence = 40 + place}, id);
}

void Change(CommitWriter& writer, uint64_t place, v1::JobStatus status, uint64_t sort_key,
            const std::string& result = "") {
  internal::Progress progress;
  progress.set_status(status);
  progress.set_sort_key(sort_key);
  progress.set_result(result);
  writer.Change(IdInRun(kFirst, place), progress);
}

internal::Commit Decoded(CommitWriter& writer) {
  internal::Commit commit;
  EXPECT_TRUE(commit.ParseFromString(writer.Finish(0)));
  return commit;
}

TEST(CommitWriterTest, ARunIsOneRecordForEachStep) {
  CommitWriter writer;
  for (int i = 0; i < 3; ++i) Accept(writer, i, std::string(i, 'p'));
  for (int i = 0; i < 3; ++i) Change(writer, i, v1::JOB_STATUS_RUNNING, 2000 + i);
  for (int i = 0; i < 3; ++i) Change(writer, i, v1::JOB_STATUS_SUCCEEDED, 3000, i == 1 ? "r" : "");
  const internal::Commit commit = Decoded(writer);
  EXPECT_EQ(commit.accepted_size() + commit.progress_size() + commit.receipts_size(), 0);
  ASSERT_EQ(commit.accepted_runs_size(), 1);
  EXPECT_EQ(commit.accepted_runs(0).payloads(), "\0\1p\2pp"s);
  EXPECT_EQ(commit.accepted_runs(0).spec().priority(), 2);
  ASSERT_EQ(commit.receipt_runs_size(), 1);
  EXPECT_THAT(commit.receipt_runs(0).runs(), ElementsAre(40, kFirst, 3));
  ASSERT_EQ(commit.run_progress_size(), 2);
  EXPECT_TRUE(commit.run_progress(0).sort_keys_ascend());
  EXPECT_EQ(commit.run_progress(1).results(), "\0\1r\0"s);
}

TEST(CommitWriterTest, ARunIsBoundedInJobsAndInBytes) {
  CommitWriter writer;
  for (uint32_t i = 0; i <= kMaxJobsPerRun; ++i) Accept(writer, i, "");
  const internal::Commit many = Decoded(writer);
  ASSERT_EQ(many.accepted_runs_size(), 1);
  EXPECT_EQ(many.accepted_runs(0).progress().jobs(), kMaxJobsPerRun);
  EXPECT_EQ(many.accepted_size(), 1);

  for (int i = 0; i < 32; ++i) Accept(writer, i, std::string(4096, 'p'));
  EXPECT_EQ(Decoded(writer).accepted_runs_size(), 2);
}

TEST(CommitWriterTest, JobsThatTakeNoRoomInARunStillCount) {
  CommitWriter writer;
  for (int i = 0; i < 1000; ++i) Accept(writer, i, "");
  EXPECT_GT(writer.bytes(), 50'000);
  EXPECT_LT(writer.Finish(0).size(), 2000);
  EXPECT_EQ(writer.bytes(), 0);
}

TEST(ReceiptWindowTest, AWindowOfFormat1GoesOnAsRanges) {
  internal::ReceiptWindow window;
  for (const uint64_t sequence : {4, 8}) {
    window.add_sequences(sequence);
    window.add_jobs(IdInRun(kFirst, sequence));
  }
  EXPECT_EQ(Recall(window, 8), IdInRun(kFirst, 8));
  EXPECT_EQ(Recall(window, 9), std::nullopt);

  Remember(window, {.sequence = 9}, IdInRun(kFirst, 9));
  EXPECT_EQ(window.sequences_size(), 2);
  // As when a job that was refused is sent again.
  Remember(window, {.sequence = 6}, IdInRun(kFirst, 20));
  EXPECT_THAT(RememberedFrom(window, 0), ElementsAre(4, 6, 8, 9));
  EXPECT_EQ(Recall(window, 6), IdInRun(kFirst, 20));

  Remember(window, {.answered_below = 9}, MakeJobId(0, 9));
  EXPECT_THAT(RememberedFrom(window, 0), ElementsAre(9));
  EXPECT_EQ(Recall(window, 9), IdInRun(kFirst, 9));
}

}  // namespace
}  // namespace gyre
