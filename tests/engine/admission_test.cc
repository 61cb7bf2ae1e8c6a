// Jobs that are sent again, and jobs that find no room.

#include <string>

#include "gmock/gmock.h"
#include "tests/engine/engine_test.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(EngineTest, AResentJobIsTheFirstOneEvenAfterACrash) {
  cluster_.Start();
  internal::Request request = Submission(JobFor("note", "", "a"), /*wait=*/true);
  request.mutable_submit()->mutable_token()->set_sender(7);
  const std::string id = cluster_.Ask(request).report().job().id();
  cluster_.Restart();
  EXPECT_EQ(cluster_.Ask(request).report().job().id(), id);
  EXPECT_THAT(ran_, ElementsAre("a"));
}

TEST_F(EngineTest, TheFirstCopyOfAResendThatWasRefusedComesTooLate) {
  cluster_.settings.limits.max_key_backlog = 1;
  cluster_.Start();
  const v1::Job in_the_way = cluster_.Submit(JobFor("idle", "k"));
  internal::Request request = Submission(JobFor("idle", "k"));
  internal::Token& token = *request.mutable_submit()->mutable_token();
  token.set_sender(7);
  token.set_stream(2);
  EXPECT_THAT(cluster_.Ask(request).report().message(), HasSubstr("--max-key-backlog"));
  cluster_.Cancel(in_the_way.id());
  cluster_.Restart();
  token.set_stream(1);
  EXPECT_THAT(cluster_.Ask(request).report().message(), HasSubstr("a later stream"));
  token.set_stream(3);
  EXPECT_EQ(cluster_.Ask(request).report().job().status(), v1::JOB_STATUS_QUEUED);
}

TEST_F(EngineTest, AFullBacklogRefusesItsKeyAloneAndNeverAFollowUp) {
  cluster_.settings.limits.max_key_backlog = 2;
  cluster_.handlers.push_back({"fan", [](Job& job) -> Task<Result> {
                                 job.Send({.kind = "idle", .key = "full"});
                                 co_return "";
                               }});
  cluster_.Start();
  cluster_.Submit(JobFor("idle", "full"));
  cluster_.Submit(JobFor("idle", "full"));
  cluster_.Restart();
  EXPECT_THAT(cluster_.Ask(Submission(JobFor("idle", "full"))).report().message(),
              HasSubstr("--max-key-backlog"));
  cluster_.Submit(JobFor("idle", "another"));
  cluster_.Submit(JobFor("fan"));
  cluster_.RunUntil([&] { return cluster_.Sum("idle", &KindStats::blocked) == 2; });
}

}  // namespace
}  // namespace gyre
