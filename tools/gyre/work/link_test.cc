#include "tools/gyre/work/link.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "gyre/v1/workers.grpc.pb.h"
#include "kernel/loop.h"
#include "kernel/timer.h"

namespace gyre {
namespace {

// Sends `first_` after the hello, and a receipt in a table for each success that comes in one.
class LinkTest : public ::testing::Test, private v1::Workers::Service {
 protected:
  LinkTest() {
    first_.mutable_welcome()->set_compact(true);
    first_.mutable_welcome()->mutable_heartbeat()->set_seconds(3600);
    v1::AssignmentTable& table = *first_.add_tables();
    table.mutable_leases()->add_jobs(1);
    table.mutable_leases()->add_numbers(2);
    table.add_payloads("payload");
  }

  // Echoes one job, and returns how the link ended.
  absl::Status EchoOnce() {
    int port = 0;
    const auto server =
        grpc::ServerBuilder()
            .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
            .RegisterService(this)
            .BuildAndStart();
    const std::unique_ptr<Loop> loop = Loop::Create().value();
    // A loop with nothing to wait for would return at once.
    Timer keep_running(*loop);
    keep_running.Start(absl::Hours(1), [] {});
    v1::Hello hello;
    hello.add_kinds("echo");
    absl::Status ending;
    std::unique_ptr<Link> link;
    const auto echo = [&link](const v1::Assignment& assignment, size_t) {
      v1::Outcome outcome;
      *outcome.mutable_lease() = assignment.lease();
      outcome.mutable_success()->set_result(assignment.payload());
      link->Report(std::move(outcome));
      link->Close();
    };
    const auto end = [&](absl::Status status) {
      ending = std::move(status);
      loop->Stop();
    };
    link = std::make_unique<Link>(loop->inbox(), absl::StrCat("127.0.0.1:", port), hello, 1,
                                  Link::Callbacks{.on_assignment = echo, .on_end = end});
    loop->Run();
    server->Shutdown();
    return ending;
  }

  v1::WorkResponse first_;
  std::string results_;

 private:
  grpc::Status Work(grpc::ServerContext*,
                    grpc::ServerReaderWriter<v1::WorkResponse, v1::WorkRequest>* stream) override {
    for (v1::WorkRequest request; stream->Read(&request);) {
      EXPECT_EQ(request.hello().compact(), request.has_hello());
      v1::WorkResponse response = request.has_hello() ? first_ : v1::WorkResponse();
      for (const v1::SuccessTable& table : request.successes()) {
        results_ += "compact " + table.results(0);
        *response.mutable_recorded() = table.leases();
      }
      for (const v1::Outcome& outcome : request.outcomes()) {
        results_ += "plain " + outcome.success().result();
        *response.add_receipts()->mutable_lease() = outcome.lease();
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }
};

TEST_F(LinkTest, SendsTablesToAServerThatReadsThem) {
  EXPECT_TRUE(EchoOnce().ok());
  EXPECT_EQ(results_, "compact payload");
}

TEST_F(LinkTest, SendsNoneToAnOlderServer) {
  first_.mutable_welcome()->set_compact(false);
  EXPECT_TRUE(EchoOnce().ok());
  EXPECT_EQ(results_, "plain payload");
}

TEST_F(LinkTest, EndsAtAMalformedTable) {
  first_.mutable_tables(0)->add_payloads("one too many");
  EXPECT_TRUE(absl::IsInternal(EchoOnce()));
  EXPECT_EQ(results_, "");
}

}  // namespace
}  // namespace gyre
