#include "services/protocol/batches.h"

#include <gtest/gtest.h>

#include <random>

#include "services/protocol/submit_stream.h"
#include "services/protocol/wire.h"
#include "services/protocol/work_stream.h"

namespace gyre {
namespace {

v1::JobSpec RandomJob(std::mt19937& random) {
  v1::JobSpec job;
  job.set_kind(random() % 4 == 0 ? "rare" : "usual");
  job.set_payload(std::string(random() % 3 * (random() % 200), static_cast<char>(random())));
  if (random() % 2 == 0) job.set_key(std::to_string(random() % 9));
  if (random() % 4 == 0) job.set_idempotency_key(std::to_string(random()));
  if (random() % 8 == 0) job.set_priority(-7);
  if (random() % 8 == 0) (*job.mutable_metadata())["trace"] = std::to_string(random());
  return job;
}

template <typename Message>
Message Resent(const Message& message) {
  std::string batch;
  AppendTo(batch, message);
  AppendTo(batch, message);
  std::vector<Message> messages;
  EXPECT_TRUE(DecodeBatch(batch, messages));
  EXPECT_EQ(messages.size(), 2);
  return messages.at(1);
}

TEST(BatchesTest, ASubmissionArrivesWhole) {
  std::mt19937 random(1);
  Submission sent{.token = {.sender = UINT64_MAX, .answered_below = 5, .stream = 2},
                  .form = Submission::Form::kNews,
                  .bulk = true};
  for (uint64_t i = 0; i < 50; ++i) {
    sent.jobs.push_back({.sequence = i << 30, .spec = Spec(RandomJob(random)), .wait = i % 2 == 0});
  }
  const auto extras = std::make_shared<internal::Submission>();
  extras->add_callers("a/b");
  sent.jobs[3].extras = extras;

  const Request request = Resent(Request{9, 255, false, std::make_shared<RequestBody>(sent)});
  EXPECT_EQ(request.number, 9);
  EXPECT_EQ(request.partition, 255);
  const auto& got = std::get<Submission>(*request.body);
  EXPECT_EQ(got.token.Encode().encoded(), sent.token.Encode().encoded());
  EXPECT_TRUE(got.form == sent.form && got.bulk && !got.defer_large);
  ASSERT_EQ(got.jobs.size(), sent.jobs.size());
  for (size_t i = 0; i < got.jobs.size(); ++i) {
    EXPECT_EQ(got.jobs[i].sequence, sent.jobs[i].sequence);
    EXPECT_EQ(got.jobs[i].spec.encoded(), sent.jobs[i].spec.encoded());
    EXPECT_EQ(got.jobs[i].wait, sent.jobs[i].wait);
    EXPECT_EQ(got.jobs[i].extras != nullptr, i == 3);
  }
  EXPECT_EQ(got.jobs[3].extras->callers(0), "a/b");
}

TEST(BatchesTest, AStateThatIsEmptiedIsNotOneThatIsLeftAlone) {
  const Completion sent{{{.lease = {1, 2}, .state = ""}, {.lease = {3, 4}, .result = "r"}}};
  const Request request = Resent(Request{.body = std::make_shared<RequestBody>(sent)});
  const std::vector<Outcome>& got = std::get<Completion>(*request.body).outcomes;
  EXPECT_EQ(got.at(0).state, "");
  EXPECT_EQ(got.at(1).state, std::nullopt);
  EXPECT_EQ(got.at(1).lease, LeaseKey(3, 4));
  EXPECT_EQ(got.at(1).result, "r");
}

TEST(BatchesTest, NewsLeavesThePayloadBehind) {
  v1::JobSpec job;
  job.set_kind("kind");
  job.set_payload("large");
  job.set_priority(3);
  const Reply reply = Resent(Reply{.news = {{.id = UINT64_MAX, .spec = Spec(job), .result = "r"}}});
  job.clear_payload();
  EXPECT_EQ(reply.news.at(0).spec.Decoded().DebugString(), job.DebugString());
  EXPECT_EQ(reply.news.at(0).id, UINT64_MAX);
  EXPECT_EQ(reply.news.at(0).result, "r");
}

TEST(SubmitStreamTest, JobsAreReadAsProtobufAndCheckJobWouldReadThem) {
  std::mt19937 random(2);
  const Limits limits{.max_payload_bytes = 300};
  v1::SubmitStreamRequest request;
  for (int i = 0; i < 500; ++i) *request.add_jobs() = RandomJob(random);
  request.mutable_jobs(7)->set_kind("not a kind");
  request.mutable_jobs(8)->set_key(std::string(513, 'k'));
  const SubmitBatch batch = ReadSubmitBatch(request.SerializeAsString(), limits).value();
  ASSERT_EQ(batch.size(), 500);
  EXPECT_GT(batch.refusals.size(), 2);
  for (const auto& [index, reason] : batch.refusals) {
    EXPECT_FALSE(reason.ok());
    EXPECT_EQ(reason, CheckJob(request.jobs(static_cast<int>(index)), limits));
  }
  for (const SubmittedJob& job : batch.jobs) {
    const v1::JobSpec& sent = request.jobs(static_cast<int>(job.sequence));
    EXPECT_EQ(CheckJob(sent, limits), absl::OkStatus());
    EXPECT_EQ(job.spec.Decoded().DebugString(), sent.DebugString());
    EXPECT_EQ(job.spec.payload(), sent.payload());
    EXPECT_EQ(job.spec.key(), sent.key());
    EXPECT_EQ(job.spec.idempotency_key(), sent.idempotency_key());
  }
}

TEST(SubmitStreamTest, ASmallTableCannotStandForEndlessBytes) {
  v1::SubmitStreamRequest request;
  v1::JobTable& table = *request.add_tables();
  table.mutable_shared()->set_kind("a");
  for (int i = 0; i < 1000; ++i) (*table.mutable_shared()->mutable_metadata())[std::to_string(i)];
  for (size_t i = 0; i < kMaxJobsPerBatch; ++i) table.add_payloads();
  EXPECT_EQ(ReadSubmitBatch(request.SerializeAsString(), {}).status().message(),
            "a batch's tables stand for over 64 MiB of jobs");
}

TEST(WorkStreamTest, BothFormsSayTheSame) {
  std::mt19937 random(3);
  WorkNews news;
  for (uint64_t i = 1; i <= 200; ++i) {
    const Spec spec(RandomJob(random));
    const auto state = spec.key().empty() ? nullptr : std::make_shared<std::string>(i % 3, 's');
    news.assignments.push_back(
        {.lease = {i, i << 40}, .attempt = 1, .timeout_us = 5, .spec = spec, .state = state});
  }
  v1::WorkResponse full, compact;
  ASSERT_TRUE(Decode(news.Encode(false), full) && Decode(news.Encode(true), compact));
  ASSERT_EQ(full.assignments_size(), 200);
  EXPECT_LT(compact.tables_size(), 200);
  int index = 0;
  for (const v1::AssignmentTable& table : compact.tables()) {
    for (int row = 0; row < table.payloads_size(); ++row, ++index) {
      v1::Assignment expanded = table.shared();
      WriteLease({table.leases().jobs(row), table.leases().numbers(row)},
                 *expanded.mutable_lease());
      expanded.set_payload(table.payloads(row));
      if (!table.keys().empty()) expanded.set_key(table.keys(row));
      if (!table.keys().empty()) expanded.set_state(table.states(row));
      EXPECT_EQ(expanded.DebugString(), full.assignments(index).DebugString());
      EXPECT_EQ(expanded.metadata_size(), news.assignments[index].spec.Decoded().metadata_size());
    }
  }
  EXPECT_EQ(index, 200);
}

}  // namespace
}  // namespace gyre
