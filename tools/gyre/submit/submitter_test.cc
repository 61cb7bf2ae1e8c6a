#include "tools/gyre/submit/submitter.h"

#include <gmock/gmock.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gyre/v1/jobs.grpc.pb.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;

// Sends each job once the last is done, so that every request follows an answer.
struct OneByOne final : JobFeed {
  explicit OneByOne(uint64_t jobs) : jobs(jobs) {}

  uint64_t size() const override { return jobs; }
  bool HasRoomFor(uint64_t sequence) const override { return sequence == done.size(); }
  void Fill(uint64_t sequence, v1::JobSpec& job) override {
    job.set_kind("echo");
    job.set_key(absl::StrCat("k", sequence));
    job.set_priority(7);
  }
  void OnDone(const v1::Report& report) override {
    const v1::Job& job = report.job();
    done.push_back(
        absl::StrCat(job.kind(), " ", job.key(), " ", job.priority(), " ", job.result()));
  }

  uint64_t jobs;
  std::vector<std::string> done;
};

// Answers each request as its script says, which breaks the stream by returning false.
class ScriptedServer final : public v1::Jobs::Service {
 public:
  using Script = std::function<bool(const v1::Sender&, v1::SubmitStreamResponse&)>;

  explicit ScriptedServer(Script script) : script_(std::move(script)) {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }

  absl::Status Serve(JobFeed& feed) {
    Connection connection(absl::StrCat("127.0.0.1:", port_), ClientCredentials());
    absl::Status status = gyre::Submit(connection, feed, /*wait=*/true).status;
    server_->Shutdown();
    return status;
  }

  // Call it after Serve.
  const std::vector<std::string>& requests() const { return requests_; }

 private:
  using Stream = grpc::ServerReaderWriter<v1::SubmitStreamResponse, v1::SubmitStreamRequest>;

  grpc::Status SubmitStream(grpc::ServerContext*, Stream* stream) override {
    for (v1::SubmitStreamRequest request; stream->Read(&request);) {
      const std::lock_guard lock(mutex_);
      const v1::Sender& sender = request.sender();
      requests_.push_back(absl::StrCat(
          "job ", sender.first_sequence(), request.jobs().empty() ? "" : " plain",
          request.tables().empty() ? "" : " in a table", " on stream ", sender.stream(), " after ",
          sender.sent_below(), request.compact() ? ", announcing" : ""));
      v1::SubmitStreamResponse response;
      if (!script_(sender, response)) return {grpc::UNAVAILABLE, "the kernel died"};
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  Script script_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

void SucceedInTable(uint64_t sequence, v1::SubmitStreamResponse& response) {
  response.set_compact(true);
  v1::SucceededTable& table = *response.mutable_succeeded();
  table.add_sequences(sequence);
  table.add_ids(1);
  table.add_created_us(1);
  table.add_finished_us(2);
  table.add_attempts(1);
  table.add_results("compact");
}

TEST(Submit, AgreesOnTheFormAnewForEachStream) {
  ScriptedServer server([](const v1::Sender& sender, v1::SubmitStreamResponse& response) {
    if (sender.stream() == 1) {
      SucceedInTable(sender.first_sequence(), response);
      // A row for a job that was never sent is passed over.
      SucceedInTable(99, response);
      return sender.first_sequence() < 2;
    }
    v1::Report& report = *response.add_reports();
    report.set_sequence(sender.first_sequence());
    report.mutable_job()->set_status(v1::JOB_STATUS_SUCCEEDED);
    report.mutable_job()->set_kind("plain");
    return true;
  });
  OneByOne feed(4);
  ASSERT_TRUE(server.Serve(feed).ok());
  EXPECT_THAT(server.requests(), ElementsAre("job 0 plain on stream 1 after 0, announcing",
                                             "job 1 in a table on stream 1 after 0",
                                             "job 2 in a table on stream 1 after 0",
                                             "job 2 plain on stream 2 after 3, announcing",
                                             "job 3 plain on stream 2 after 3"));
  EXPECT_THAT(feed.done,
              ElementsAre("echo k0 7 compact", "echo k1 7 compact", "plain  0 ", "plain  0 "));
}

TEST(Submit, EndsAtAMalformedTable) {
  ScriptedServer server([](const v1::Sender& sender, v1::SubmitStreamResponse& response) {
    SucceedInTable(sender.first_sequence(), response);
    response.mutable_succeeded()->clear_results();
    return true;
  });
  OneByOne feed(1);
  EXPECT_TRUE(absl::IsInternal(server.Serve(feed)));
  EXPECT_TRUE(feed.done.empty());
}

}  // namespace
}  // namespace gyre
