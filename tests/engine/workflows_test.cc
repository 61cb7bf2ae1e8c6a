// Histories, as the engine and the store keep them. The test plays the worker.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "services/protocol/history_keys.h"
#include "tests/engine/cluster.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class WorkflowsTest : public testing::Test {
 protected:
  WorkflowsTest() { cluster_.settings.lease_grace = absl::Hours(1); }

  Leased Lease(const std::string& kind = "flow") {
    internal::Request pull = PullOf(kind, /*slots=*/1, /*ticket=*/1);
    pull.mutable_pull()->set_workflows(true);
    return cluster_.Pull(pull).at(0);
  }

  void Begin() {
    cluster_.Start();
    id_ = cluster_.Submit(JobFor("flow", "k", "first")).id();
    lease_ = Lease().lease;
  }

  void End(const v1::Outcome& outcome, const LeaseKey& lease) {
    Requester worker(cluster_.router(), cluster_.router(), [](const Answer&) {});
    worker.Complete(0, {{{.lease = lease, .other = std::make_shared<v1::Outcome>(outcome)}}});
    cluster_.RunUntil([&] { return worker.idle(); });
  }
  void Succeed(const LeaseKey& lease) {
    v1::Outcome outcome;
    outcome.mutable_success()->set_result("done");
    End(outcome, lease);
  }
  void Suspend(const std::vector<uint32_t>& positions) {
    v1::Outcome outcome;
    outcome.mutable_suspension()->add_waits()->mutable_positions()->Add(positions.begin(),
                                                                        positions.end());
    End(outcome, lease_);
    cluster_.RunUntil([&] { return cluster_.Get(id_).status() != v1::JOB_STATUS_RUNNING; });
  }

  internal::Reply Operate(v1::Operation operation) {
    WriteLease(lease_, *operation.mutable_lease());
    operation.set_number(operations_++);
    internal::Request request;
    *request.mutable_operation() = operation;
    return cluster_.Ask(request);
  }
  v1::Entry Record(v1::EntryType type, const std::string& name, v1::NewEntry entry = {}) {
    entry.set_type(type);
    entry.set_name(name);
    v1::Operation operation;
    *operation.mutable_record() = entry;
    const internal::Reply reply = Operate(operation);
    EXPECT_EQ(reply.report().message(), "");
    return reply.result().entries().empty() ? v1::Entry() : reply.result().entries(0);
  }
  v1::Entry Step(const std::string& name, const std::string& value = "") {
    v1::NewEntry entry;
    entry.mutable_step()->set_status(v1::ENTRY_STATUS_SUCCEEDED);
    entry.mutable_step()->set_result(value);
    return Record(v1::ENTRY_TYPE_STEP, name, entry);
  }
  v1::Entry Spawn(const std::string& name) {
    v1::NewEntry entry;
    *entry.mutable_job() = JobFor("child");
    return Record(v1::ENTRY_TYPE_CHILD, name, entry);
  }

  // Each is one call of the present attempt.
  internal::Request CallOf(const std::string& payload) {
    internal::Request request;
    WriteLease(lease_, *request.mutable_call()->mutable_lease());
    request.mutable_call()->set_number(operations_++);
    *request.mutable_call()->mutable_job() = JobFor("callee", "", payload);
    return request;
  }
  v1::Report Call(const std::string& payload) { return cluster_.Ask(CallOf(payload)).report(); }
  void ServeCallee() {
    cluster_.handlers = {{"callee", [this](Job& job) -> Task<Result> {
                            called_.emplace_back(job.payload());
                            if (std::exchange(fails_, false)) co_return Permanent("not now");
                            co_return std::string(job.payload());
                          }}};
  }
  void NextAttempt() {
    v1::Outcome outcome;
    outcome.mutable_hand_back();
    End(outcome, lease_);
    lease_ = Lease().lease;
    operations_ = 0;
  }

  internal::Request SignalOf(const std::string& name, const std::string& payload) const {
    internal::Request request;
    request.mutable_signal()->set_id(id_);
    request.mutable_signal()->set_name(name);
    request.mutable_signal()->set_payload(payload);
    request.mutable_signal()->set_idempotency_key(payload);
    return request;
  }
  v1::Report Signal(const std::string& name, const std::string& payload) {
    return cluster_.Ask(SignalOf(name, payload)).report();
  }

  std::vector<std::string> Names() {
    std::vector<std::string> names;
    internal::Request request;
    request.mutable_history()->set_id(id_);
    for (v1::HistoryResponse page; names.empty() || names.size() < page.state().entries();) {
      request.mutable_history()->set_position(names.size());
      page = cluster_.Ask(request).history();
      if (page.entries().empty()) break;
      for (const v1::Entry& entry : page.entries()) names.push_back(entry.name());
    }
    return names;
  }

  // After a checkpoint.
  size_t StoredRows() {
    std::optional<size_t> rows;
    Store& store = cluster_.first().store();
    store.Sync([&] {
      store.Find(HistoryLookup{*ParseJobId(id_), "", kEndOfHistory, 1000},
                 [&](const absl::StatusOr<Found>& found) { rows = found->history.size(); });
    });
    cluster_.RunUntil([&] { return rows.has_value(); });
    return *rows;
  }

  std::string id_;
  LeaseKey lease_;
  uint32_t operations_ = 0;
  std::vector<std::string> called_;
  bool fails_ = false;
  Cluster cluster_;
};

TEST_F(WorkflowsTest, EachStepTakesOneCommitAndAShortHistoryLeavesNoRow) {
  cluster_.store_options.checkpoint_every = absl::Hours(1);
  Begin();
  cluster_.disk.appends = 0;
  for (const char* name : {"a", "b", "c"}) Step(name);
  Succeed(lease_);
  EXPECT_EQ(cluster_.disk.appends, 4);
  EXPECT_EQ(StoredRows(), 0);
  cluster_.Restart();
  EXPECT_THAT(Names(), ElementsAre("a", "b", "c"));
}

TEST_F(WorkflowsTest, ALongHistoryIsReadInPagesAndGoesWithItsJob) {
  cluster_.retention.keep_max = 1;
  Begin();
  for (const char* name : {"a", "b", "c", "d"}) Step(name, std::string(400'000, 'x'));
  Succeed(lease_);
  cluster_.Restart();
  EXPECT_THAT(Names(), ElementsAre("a", "b", "c", "d"));
  EXPECT_GT(StoredRows(), 0);
  cluster_.Submit(JobFor("flow"));
  Succeed(Lease().lease);
  cluster_.RunUntil([&] { return StoredRows() == 0; });
}

TEST_F(WorkflowsTest, AFailedJobsHistoryExpiresWithIt) {
  Begin();
  Step("a");
  v1::Outcome outcome;
  outcome.mutable_failure()->set_permanent(true);
  End(outcome, lease_);
  EXPECT_EQ(StoredRows(), 1);
  cluster_.clock_offset = absl::Hours(15 * 24);
  cluster_.RunUntil([&] { return cluster_.Sum("flow", &KindStats::failed_kept) == 0; });
  EXPECT_EQ(cluster_.Get(id_).id(), "");
  EXPECT_EQ(StoredRows(), 0);
}

TEST_F(WorkflowsTest, AttemptsThatBeginInOneMicrosecondKeepTheirOwnTracebacks) {
  cluster_.clock_stopped_at = absl::Now();
  Begin();
  for (const char* traceback : {"first", "", "third"}) {
    v1::Outcome outcome;
    outcome.mutable_failure()->set_traceback(traceback);
    outcome.mutable_failure()->mutable_retry_after();
    End(outcome, lease_);
    lease_ = Lease().lease;
  }
  const v1::Job job = cluster_.Get(id_);
  std::vector<std::string> tracebacks;
  for (const v1::AttemptError& error : job.errors()) tracebacks.push_back(error.traceback());
  EXPECT_THAT(tracebacks, ElementsAre("first", "", "third"));
}

TEST_F(WorkflowsTest, AnOperationThatIsSentAgainAfterACrashIsRecordedOnce) {
  Begin();
  Step("a");
  cluster_.Restart();
  operations_ = 0;
  EXPECT_EQ(Step("a").position(), 0);
  EXPECT_EQ(Step("b").position(), 1);
}

TEST_F(WorkflowsTest, SignalsAreReceivedOnceAndInOrderWhereverTheyAreKept) {
  Begin();
  Signal("go", "1");
  Signal("other", "x");
  Signal("go", "2");
  cluster_.Restart();
  Signal("go", "3");
  EXPECT_TRUE(Signal("go", "1").duplicate());
  for (const char* payload : {"1", "2", "3"}) {
    EXPECT_EQ(Record(v1::ENTRY_TYPE_RECEIVE, "go").result(), payload);
  }
  EXPECT_EQ(Record(v1::ENTRY_TYPE_RECEIVE, "go").status(), v1::ENTRY_STATUS_PENDING);
  Succeed(lease_);
  EXPECT_TRUE(Signal("go", "3").duplicate());
  EXPECT_THAT(Signal("go", "4").message(), HasSubstr("has finished"));
}

TEST_F(WorkflowsTest, AWaitingJobKeepsItsKeyAndIsFoundByIt) {
  Begin();
  const std::string next = cluster_.Submit(JobFor("flow", "k")).id();
  Suspend({Record(v1::ENTRY_TYPE_RECEIVE, "go").position()});
  cluster_.Restart();
  EXPECT_EQ(cluster_.Get(id_).status(), v1::JOB_STATUS_SCHEDULED);
  EXPECT_EQ(cluster_.Get(id_).waiting_for(), "signal \"go\"");
  EXPECT_EQ(cluster_.Get(next).status(), v1::JOB_STATUS_BLOCKED);
  EXPECT_EQ(cluster_.Sum("flow", &KindStats::waiting), 1);
  internal::Request head;
  head.mutable_head()->set_kind("flow");
  head.mutable_head()->set_key("k");
  EXPECT_EQ(cluster_.Ask(head).report().job().id(), id_);

  EXPECT_EQ(Signal("other", "x").job().status(), v1::JOB_STATUS_SCHEDULED);
  EXPECT_EQ(Signal("go", "y").job().status(), v1::JOB_STATUS_QUEUED);
  // A worker that knows nothing of workflows does not get it.
  EXPECT_TRUE(cluster_.Pull(PullOf("flow")).empty());
  const Leased again = Lease();
  EXPECT_EQ(again.attempt, 1);
  Succeed(again.lease);
  EXPECT_EQ(cluster_.Ask(head).report().job().id(), next);
  cluster_.Restart();
  EXPECT_EQ(cluster_.Ask(head).report().job().id(), next);
}

TEST_F(WorkflowsTest, ASignalThatComesAfterTheDueTimeIsTooLateHoweverSoonItIsLookedAt) {
  Begin();
  v1::NewEntry entry;
  entry.mutable_delay()->set_seconds(3600);
  v1::Operation wait;
  wait.mutable_wait()->add_positions(Record(v1::ENTRY_TYPE_RECEIVE, "go", entry).position());
  EXPECT_TRUE(Operate(wait).result().suspend());
  cluster_.clock_offset = absl::Hours(2);
  Signal("go", "late");
  EXPECT_EQ(Operate(wait).result().entries(0).status(), v1::ENTRY_STATUS_FAILED);
  EXPECT_EQ(Record(v1::ENTRY_TYPE_RECEIVE, "go").result(), "late");
}

TEST_F(WorkflowsTest, OnlyTheLastOfItsChildrenWakesAParent) {
  Begin();
  Spawn("ignored");
  Suspend({Spawn("a").position(), Spawn("b").position()});
  EXPECT_EQ(cluster_.Get(id_).waiting_for(), "2 children");
  internal::Request history;
  history.mutable_history()->set_id(id_);
  for (int child = 0; child < 3; ++child) {
    EXPECT_EQ(cluster_.Get(id_).status(), v1::JOB_STATUS_SCHEDULED);
    Succeed(Lease("child").lease);
    cluster_.RunUntil(
        [&] { return cluster_.Ask(history).history().entries(child).result() == "done"; });
  }
  EXPECT_EQ(cluster_.Get(id_).status(), v1::JOB_STATUS_QUEUED);
}

TEST_F(WorkflowsTest, ARestartKeepsUnreadSignalsAndNothingElse) {
  Begin();
  Step("a");
  Signal("go", "1");
  EXPECT_EQ(StoredRows(), 3);
  v1::Outcome outcome;
  outcome.mutable_success()->set_restart("second");
  outcome.mutable_success()->set_state("kept");
  End(outcome, lease_);
  cluster_.Restart();
  const Leased again = Lease();
  EXPECT_EQ(again.spec.payload(), "second");
  EXPECT_EQ(*again.state, "kept");
  EXPECT_EQ(again.history->entries(), 0);
  lease_ = again.lease;
  EXPECT_TRUE(Signal("go", "1").duplicate());
  EXPECT_EQ(Record(v1::ENTRY_TYPE_RECEIVE, "go").result(), "1");
}

TEST_F(WorkflowsTest, ARewindCancelsTheChildrenThatItForgetsAndHappensOnce) {
  Begin();
  Step("a");
  Step("a");
  const std::string child = Spawn("b").job();
  internal::Request request;
  request.mutable_rewind()->set_id(id_);
  request.mutable_rewind()->set_to("a");
  request.set_nonce(7);
  for (int copy = 0; copy < 2; ++copy) EXPECT_EQ(cluster_.Ask(request).report().message(), "");
  EXPECT_THAT(Names(), ElementsAre("a"));
  EXPECT_EQ(cluster_.Wait(child).status(), v1::JOB_STATUS_CANCELLED);
  EXPECT_EQ(StoredRows(), 1);
}

TEST_F(WorkflowsTest, ACallThatTookAnothersAnswerIsFoundOutAndThenRuns) {
  ServeCallee();
  Begin();
  Call("old");
  NextAttempt();
  EXPECT_EQ(Call("in front").job().result(), "old");
  EXPECT_THAT(Call("old").message(), HasSubstr("another's answer"));
  NextAttempt();
  EXPECT_EQ(Call("in front").job().result(), "in front");
  EXPECT_EQ(Call("old").job().result(), "old");
  EXPECT_THAT(called_, ElementsAre("old", "in front"));
}

TEST_F(WorkflowsTest, ACallThatWasRefusedIsMadeAgainAndTakesNoOthersAnswer) {
  cluster_.settings.limits.max_backlog = 1;
  Begin();
  const std::string in_the_way = cluster_.Submit(JobFor("callee")).id();
  EXPECT_THAT(Call("a").message(), HasSubstr("--max-backlog"));
  cluster_.Cancel(in_the_way);
  ServeCallee();
  cluster_.Restart();
  Call("b");
  NextAttempt();
  EXPECT_EQ(Call("a").job().result(), "a");
  EXPECT_EQ(Call("b").job().result(), "b");
  EXPECT_THAT(called_, ElementsAre("b", "a"));
}

TEST_F(WorkflowsTest, ACalledJobThatIsRetriedByHandAnswersTheNextAttempt) {
  ServeCallee();
  fails_ = true;
  Begin();
  const std::string callee = Call("a").job().id();
  cluster_.Retry(callee);
  cluster_.Wait(callee);
  NextAttempt();
  EXPECT_EQ(Call("a").job().result(), "a");
  EXPECT_THAT(called_, ElementsAre("a", "a"));
}

TEST_F(WorkflowsTest, ALargeCallWaitsWithoutItsPayload) {
  Begin();
  internal::Request call = CallOf(std::string(100'000, 'x'));
  call.set_defer_large(true);
  const internal::Request wait = cluster_.Ask(call).deferred().request();
  EXPECT_LT(wait.ByteSizeLong(), 100);
  Succeed(Lease("callee").lease);
  EXPECT_EQ(cluster_.Ask(wait).report().job().result(), "done");
}

TEST_F(WorkflowsTest, AWaitForAChildOfItsOwnActorIsRefused) {
  Begin();
  v1::NewEntry child;
  *child.mutable_job() = JobFor("flow", "k");
  const uint32_t position = Record(v1::ENTRY_TYPE_CHILD, "next", child).position();
  v1::Operation wait;
  wait.mutable_wait()->add_positions(position);
  EXPECT_THAT(Operate(wait).report().message(), HasSubstr("cycle"));
  v1::Operation first;
  first.mutable_record()->set_type(v1::ENTRY_TYPE_FIRST);
  first.mutable_record()->set_name("race");
  first.mutable_record()->add_children(position);
  EXPECT_THAT(Operate(first).report().message(), HasSubstr("cycle"));
}

TEST_F(WorkflowsTest, AJobTakesOnlySoManyUnreadSignals) {
  Begin();
  Client client(cluster_.router());
  for (int i = 0; i < 10'000; ++i) client.Send(SignalOf("go", absl::StrCat(i)));
  cluster_.RunUntil([&] { return client.idle(); });
  EXPECT_THAT(Signal("go", "more").message(), HasSubstr("10000 unread signals"));
  EXPECT_EQ(Record(v1::ENTRY_TYPE_RECEIVE, "go").result(), "0");
  EXPECT_EQ(Signal("go", "more").message(), "");
}

}  // namespace
}  // namespace gyre
