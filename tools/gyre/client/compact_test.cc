#include "tools/gyre/client/compact.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace gyre {
namespace {

using google::protobuf::FieldDescriptor;
using ::testing::ElementsAre;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

template <typename Message>
std::string Text(const std::string& text) {
  return Parse<Message>(text).DebugString();
}

// Copies of `table`, each with one of its columns a row short.
template <typename Table>
std::vector<Table> Ragged(const Table& table) {
  std::vector<const FieldDescriptor*> fields;
  Table::GetReflection()->ListFields(table, &fields);
  std::vector<Table> tables;
  for (const FieldDescriptor* field : fields) {
    if (field->is_repeated())
      Table::GetReflection()->RemoveLast(&tables.emplace_back(table), field);
  }
  EXPECT_FALSE(tables.empty());
  return tables;
}

template <typename Table>
std::vector<std::string> Reports(const Table& table) {
  std::vector<std::string> reports;
  const auto take = [&reports](v1::Report& report) {
    reports.push_back(report.DebugString());
    // As the send window may. It must not reach the next row.
    report.set_duplicate(true);
  };
  EXPECT_TRUE(ForEachReport(table, take).ok());
  return reports;
}

template <typename Table>
void ExpectRefused(const Table& table) {
  const auto take = [](v1::Report&) { ADD_FAILURE() << "a row was used"; };
  EXPECT_TRUE(absl::IsInternal(ForEachReport(table, take))) << table.DebugString();
}

TEST(Compact, NeighboursShareATableAndTheOrderStays) {
  auto request = Parse<v1::SubmitStreamRequest>(R"(
    wait: true
    jobs { kind: "a" payload: "1" }
    jobs { kind: "a" key: "k" }
    jobs { kind: "a" payload: "3" }
    jobs { kind: "a" payload: "4" idempotency_key: "i" delay {} }
    jobs { kind: "a" payload: "5" })");
  Compact(request);
  EXPECT_EQ(request.DebugString(), Text<v1::SubmitStreamRequest>(R"(
    wait: true
    tables { shared { kind: "a" } payloads: ["1", "", "3"] keys: ["", "k", ""] }
    tables { shared { kind: "a" delay {} } payloads: "4" idempotency_keys: "i" }
    tables { shared { kind: "a" } payloads: "5" })"));
}

TEST(Compact, TheOrderOfMetadataDoesNotSplitATable) {
  v1::SubmitStreamRequest request;
  for (int job = 0; job < 20; ++job) {
    auto& metadata = *request.add_jobs()->mutable_metadata();
    for (int name = 0; name < 20; ++name) metadata[std::to_string((job + name) % 20)] = "value";
  }
  Compact(request);
  EXPECT_EQ(request.tables_size(), 1);
}

TEST(Compact, OnlyBareSuccessesLeaveTheOutcomes) {
  const std::string others = R"(
    outcomes { lease { job: "0000000000000004" } failure {} }
    outcomes { lease { job: "0000000000000005" } success { events: "e" } }
    outcomes { lease { job: "0000000000000006" } success { follow_ups {} } }
    outcomes { lease { job: "not an id" } success {} })";
  auto request = Parse<v1::WorkRequest>(others + R"(
    outcomes { lease { job: "00000000000000ff" number: 7 } success { result: "r" } }
    outcomes { lease { job: "0000000000000002" number: 8 } success { state: "" } }
    outcomes { lease { job: "0000000000000003" number: 9 } success {} })");
  Compact(request);
  EXPECT_EQ(request.DebugString(), Text<v1::WorkRequest>(others + R"(
    successes { leases { jobs: [255, 3] numbers: [7, 9] } results: ["r", ""] }
    successes { leases { jobs: 2 numbers: 8 } results: "" states: "" })"));
}

TEST(ForEachReport, ReadsAcceptancesAndRefusesMalformedOnes) {
  auto table = Parse<v1::AcceptedTable>(R"(
    sequences: [5, 3] ids: [255, 1] created_us: [2000001, 3000000]
    statuses: [JOB_STATUS_BLOCKED, JOB_STATUS_QUEUED] unserved: [true, false])");
  EXPECT_THAT(Reports(table), ElementsAre(Text<v1::Report>(R"(
    sequence: 5 job { id: "00000000000000ff" status: JOB_STATUS_BLOCKED unserved: true
                      created { seconds: 2 nanos: 1000 } })"),
                                          Text<v1::Report>(R"(
    sequence: 3 job { id: "0000000000000001" status: JOB_STATUS_QUEUED created { seconds: 3 } })")));
  for (const auto& ragged : Ragged(table)) ExpectRefused(ragged);
  table.set_statuses(1, v1::JOB_STATUS_SUCCEEDED);
  ExpectRefused(table);
}

TEST(ForEachReport, ReadsSuccessesAndRefusesMalformedOnes) {
  const auto table = Parse<v1::SucceededTable>(
      R"(sequences: 5 ids: 1 created_us: 2000000 finished_us: 3000000 attempts: 4 results: "r")");
  EXPECT_THAT(Reports(table), ElementsAre(Text<v1::Report>(R"(
    sequence: 5 job { id: "0000000000000001" status: JOB_STATUS_SUCCEEDED attempt: 4 result: "r"
                      created { seconds: 2 } finished { seconds: 3 } })")));
  for (const auto& ragged : Ragged(table)) ExpectRefused(ragged);
}

TEST(Expand, GivesAssignmentsAndReceipts) {
  auto response = Parse<v1::WorkResponse>(R"(
    assignments { kind: "plain" }
    tables { shared { kind: "a" attempt: 2 } leases { jobs: [1, 2] numbers: [7, 8] }
             payloads: ["p", "q"] keys: ["k", "l"] states: ["s", ""] }
    tables { shared { kind: "b" } leases { jobs: 3 numbers: 9 } payloads: "r" }
    receipts { refusal: "late" }
    recorded { jobs: 255 numbers: 6 })");
  ASSERT_TRUE(Expand(response).ok());
  EXPECT_EQ(response.DebugString(), Text<v1::WorkResponse>(R"(
    assignments { kind: "plain" }
    assignments { lease { job: "0000000000000001" number: 7 } kind: "a" attempt: 2
                  payload: "p" key: "k" state: "s" }
    assignments { lease { job: "0000000000000002" number: 8 } kind: "a" attempt: 2
                  payload: "q" key: "l" }
    assignments { lease { job: "0000000000000003" number: 9 } kind: "b" payload: "r" }
    receipts { lease { job: "00000000000000ff" number: 6 } }
    receipts { refusal: "late" })"));
}

TEST(Expand, RefusesMalformedTables) {
  for (const char* text : {
           R"(recorded { jobs: 1 })",
           R"(recorded { numbers: 1 })",
           R"(tables { leases { jobs: 1 numbers: 1 } })",
           R"(tables { leases { jobs: 1 } payloads: "" })",
           R"(tables { leases { numbers: 1 } payloads: "" })",
           R"(tables { leases { jobs: 1 numbers: 1 } payloads: "" keys: "k" })",
           R"(tables { leases { jobs: 1 numbers: 1 } payloads: "" states: "s" })",
           R"(tables { leases { jobs: [1, 2] numbers: [1, 2] } payloads: ["", ""]
                       keys: "k" states: "s" })",
       }) {
    auto response = Parse<v1::WorkResponse>(text);
    EXPECT_TRUE(absl::IsInternal(Expand(response))) << text;
  }
}

}  // namespace
}  // namespace gyre
