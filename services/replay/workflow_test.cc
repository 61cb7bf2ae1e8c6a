// The rules that are hard to see from outside. tests/e2e has workflows on the real server.
#include "services/replay/workflow.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "kernel/combinators.h"
#include "kernel/sleep.h"
#include "kernel/testing.h"

namespace gyre::replay {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Keeps a history in pages of two entries. A wait ends only when the test ends its entry.
class WorkflowTest : public ::testing::Test, private Host {
 protected:
  using Handler = std::function<Task<Result>(Workflow&)>;

  v1::Outcome Attempt(const Handler& handler) {
    reads_ = 0;
    outcome_.reset();
    state_.set_entries(entries_.size());
    Workflow workflow(simulated_.loop(), *this, {.job_id = "job", .history = state_});
    Task<Result> task = handler(workflow);
    task.Start(simulated_.loop());
    EXPECT_TRUE(simulated_.RunUntil([&] { return task.done() || outcome_.has_value(); }));
    if (!task.done()) return outcome_.value();
    const Result result = task.TakeResult();
    if (std::optional<v1::Outcome> other = workflow.Finish(result.status())) return *other;
    v1::Outcome outcome;
    outcome.mutable_success()->set_result(*result);
    return outcome;
  }

  Task<Result> Work(std::string name, absl::Duration takes = {}, absl::Status error = {}) {
    co_await Sleep(takes);
    ran_.push_back(name);
    co_return error.ok() ? Result(name) : Result(error);
  }

  Task<Result> Steps(Workflow& workflow, std::string letters, absl::Duration between = {}) {
    for (const char letter : letters) {
      const std::string name(1, letter);
      co_await Sleep(between);
      Result value = co_await workflow.Step(name, Work(name));
      if (!value.ok()) co_return value;
    }
    co_return letters;
  }

  static Task<Result> Both(Task<Result> one, Task<Result> other) {
    const auto results = co_await gyre::AllOf(std::move(one), std::move(other));
    co_return std::get<0>(results).ok() ? std::get<1>(results) : std::get<0>(results);
  }

  SimulatedLoop simulated_;
  std::vector<v1::Entry> entries_;
  v1::HistoryState state_;
  std::vector<std::string> ran_;
  int reads_ = 0;
  absl::StatusCode refusal_ = absl::StatusCode::kOk;

 private:
  Task<v1::OperationResult> Operate(v1::Operation operation) override {
    co_await Sleep(absl::Milliseconds(1));
    v1::OperationResult result;
    *result.mutable_state() = state_;
    result.set_code(static_cast<int>(refusal_));
    if (refusal_ != absl::StatusCode::kOk) co_return result;
    if (operation.has_record()) *result.add_entries() = Record(operation.record());
    if (operation.has_read()) {
      ++reads_;
      for (size_t i = operation.read(); i < entries_.size() && i < operation.read() + 2; ++i) {
        *result.add_entries() = entries_[i];
      }
    }
    result.set_suspend(operation.has_wait() &&
                       (!state_.cancelling() || !state_.cancelled_at().empty()));
    co_return result;
  }

  const v1::Entry& Record(const v1::NewEntry& fresh) {
    const uint32_t position =
        fresh.step().has_position() ? fresh.step().position() : entries_.size();
    v1::Entry& entry = position < entries_.size() ? entries_[position] : entries_.emplace_back();
    entry.set_position(position);
    entry.set_type(fresh.type());
    entry.set_name(fresh.name());
    entry.set_occurrence(fresh.occurrence());
    entry.set_status(fresh.has_step() ? fresh.step().status() : v1::ENTRY_STATUS_PENDING);
    entry.set_result(fresh.step().result());
    entry.set_kind(fresh.job().kind());
    entry.set_payload_digest(Digest(fresh.job().payload()));
    if (fresh.type() == v1::ENTRY_TYPE_CANCEL) state_.set_cancelled_at(fresh.name());
    return entry;
  }

  void EndAttempt(v1::Outcome outcome) override { outcome_ = std::move(outcome); }

  std::optional<v1::Outcome> outcome_;
};

TEST_F(WorkflowTest, ASnoozeInAStepIsNotRecordedAndLetsOtherStepsFinish) {
  const auto attempt = [this](const absl::Status& error) {
    return Attempt([&](Workflow& flow) {
      return Both(flow.Step("a", Work("a", absl::Seconds(1), error), {.max_attempts = 1}),
                  flow.Step("b", Work("b", absl::Seconds(2))));
    });
  };
  const v1::Failure failure = attempt(Snooze(absl::Seconds(30), SnoozeScope::kGroup)).failure();
  EXPECT_EQ(failure.snooze(), v1::SNOOZE_SCOPE_GROUP);
  EXPECT_EQ(failure.retry_after().seconds(), 30);
  ASSERT_EQ(entries_.size(), 1);
  EXPECT_EQ(entries_[0].name(), "b");

  EXPECT_TRUE(attempt(absl::OkStatus()).has_success());
  EXPECT_THAT(ran_, ElementsAre("a", "b", "a"));
}

TEST_F(WorkflowTest, ReadsOnlyAsFarAsItMust) {
  Attempt([this](Workflow& flow) { return Steps(flow, "abcdef"); });
  EXPECT_EQ(reads_, 0);
  EXPECT_TRUE(Attempt([this](Workflow& flow) { return Steps(flow, "abc"); }).has_success());
  EXPECT_EQ(reads_, 2);
  EXPECT_EQ(ran_.size(), 6);
}

TEST_F(WorkflowTest, ANewStepWaitsForASlowBranchToReplay) {
  Attempt([this](Workflow& flow) { return Steps(flow, "abcd"); });
  const v1::Outcome outcome = Attempt([this](Workflow& flow) {
    return Both(Steps(flow, "x"), Steps(flow, "abcd", absl::Milliseconds(800)));
  });
  EXPECT_TRUE(outcome.has_success());
  EXPECT_THAT(ran_, ElementsAre("a", "b", "c", "d", "x"));
}

TEST_F(WorkflowTest, AMismatchNamesBothAndRunsNothing) {
  Attempt([this](Workflow& flow) { return Steps(flow, "ab"); });
  const v1::Failure failure =
      Attempt([this](Workflow& flow) { return Steps(flow, "axb"); }).failure();
  EXPECT_TRUE(failure.mismatch());
  EXPECT_THAT(failure.error(), AllOf(HasSubstr("step \"x\""), HasSubstr("step \"b\"")));
  EXPECT_THAT(ran_, ElementsAre("a", "b"));
}

TEST_F(WorkflowTest, APassingFailureLetsARunningStepFinishAndNoOtherBegin) {
  const v1::Outcome outcome = Attempt([this](Workflow& flow) -> Task<Result> {
    const auto slow = [&]() -> Task<Result> {
      (co_await flow.Step("slow", Work("slow", absl::Hours(1)))).IgnoreError();
      co_return co_await Steps(flow, "x");
    };
    co_return co_await Both(slow(), flow.Step("bad", Work("bad", {}, absl::UnknownError("no"))));
  });
  EXPECT_EQ(outcome.failure().error(), "step \"bad\" failed: no");
  EXPECT_THAT(ran_, ElementsAre("bad", "slow"));
  EXPECT_EQ(entries_.at(1).status(), v1::ENTRY_STATUS_SUCCEEDED);
}

TEST_F(WorkflowTest, SuspendsWithEveryBranchsWaitOnceNoStepRuns) {
  const v1::Outcome outcome = Attempt([this](Workflow& flow) -> Task<Result> {
    const auto late = [&]() -> Task<Result> {
      (co_await flow.Step("slow", Work("slow", absl::Seconds(5)))).IgnoreError();
      co_return co_await flow.Receive("second");
    };
    co_return co_await Both(flow.Receive("first"), late());
  });
  EXPECT_EQ(outcome.suspension().waits_size(), 2);
}

TEST_F(WorkflowTest, AnEndingStandsThoughTheHandlerReturns) {
  const v1::Outcome outcome = Attempt([this](Workflow& flow) -> Task<Result> {
    Task<Result> both = Both(flow.Step("slow", Work("slow", absl::Hours(1))),
                             flow.Step("bad", Work("bad", {}, absl::UnknownError("no"))));
    (co_await WithTimeout(absl::Seconds(1), std::move(both))).IgnoreError();
    co_return "done";
  });
  EXPECT_TRUE(outcome.has_failure());
}

TEST_F(WorkflowTest, CancellingComesAtTheSamePlaceThoughItsWaitHasSinceEnded) {
  const Handler handler = [this](Workflow& flow) -> Task<Result> {
    const Result answer = co_await flow.Receive(std::string(256, 'n'));
    if (IsCancellation(answer.status())) (co_await Steps(flow, "u")).IgnoreError();
    co_return answer;
  };
  EXPECT_TRUE(Attempt(handler).has_suspension());
  state_.set_cancelling(true);
  EXPECT_TRUE(Attempt(handler).has_cancellation());
  EXPECT_LE(state_.cancelled_at().size(), 256);
  entries_.at(0).set_status(v1::ENTRY_STATUS_SUCCEEDED);
  EXPECT_TRUE(Attempt(handler).has_cancellation());
  EXPECT_THAT(ran_, ElementsAre("u"));
}

TEST_F(WorkflowTest, ChildrenWithoutNamesAreMatchedByPayloadFirst) {
  const auto spawning = [](std::string payloads) -> Handler {
    return [payloads](Workflow& flow) -> Task<Result> {
      std::string positions;
      for (const char payload : payloads) {
        v1::JobSpec job;
        job.set_kind("kind");
        job.set_payload(std::string(1, payload));
        const absl::StatusOr<ChildJob> child = co_await flow.Spawn(job);
        positions += std::to_string(child->position);
      }
      co_return positions;
    };
  };
  EXPECT_EQ(Attempt(spawning("abca")).success().result(), "0123");
  EXPECT_EQ(Attempt(spawning("caaxy")).success().result(), "20314");
}

TEST_F(WorkflowTest, AFullHistoryRunsNoStep) {
  state_.set_full(true);
  EXPECT_TRUE(Attempt([this](Workflow& flow) { return Steps(flow, "a"); }).failure().permanent());
  EXPECT_TRUE(ran_.empty());
}

TEST_F(WorkflowTest, TooManyChildrenFailTheAttemptUnseen) {
  refusal_ = absl::StatusCode::kResourceExhausted;
  const v1::Outcome outcome = Attempt([](Workflow& flow) -> Task<Result> {
    (co_await flow.Spawn(v1::JobSpec())).IgnoreError();
    co_return "went on";
  });
  EXPECT_TRUE(outcome.has_failure() && !outcome.failure().permanent());
}

}  // namespace
}  // namespace gyre::replay
