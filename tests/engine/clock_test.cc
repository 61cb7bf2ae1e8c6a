// Delays, schedules, backoff and expiry, under a wall clock that steps.

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "tests/engine/engine_test.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;

TEST_F(EngineTest, AJobDelayedByMonthsRunsWhenTheClockSaysSo) {
  cluster_.Start();
  v1::JobSpec late = JobFor("note", "k", "late");
  SetDuration(*late.mutable_delay(), 90 * kDay);
  const std::string id = cluster_.Submit(late).id();
  cluster_.Restart();

  // Each step of the clock has been noticed once a job that was due within it has run.
  v1::JobSpec sooner = JobFor("note", "k", "sooner");
  SetDuration(*sooner.mutable_delay(), 88 * kDay);
  const std::string sooner_id = cluster_.Submit(sooner).id();
  cluster_.clock_offset = 89 * kDay;
  cluster_.Wait(sooner_id);
  EXPECT_EQ(cluster_.Get(id).status(), v1::JOB_STATUS_SCHEDULED);
  cluster_.clock_offset = 91 * kDay;
  cluster_.Wait(id);
  EXPECT_THAT(ran_, ElementsAre("sooner", "late"));
}

TEST_F(EngineTest, OrderAndIdsSurviveAClockThatStepsBack) {
  auto handlers = std::exchange(cluster_.handlers, {});
  cluster_.Start();
  std::vector<std::string> ids;
  for (const char* payload : {"1", "2", "3", "4"}) {
    ids.push_back(cluster_.Submit(JobFor("note", "k", payload)).id());
    cluster_.clock_offset -= kDay;
    if (ids.size() % 2 == 0) cluster_.Restart();
  }
  cluster_.handlers = std::move(handlers);
  cluster_.Restart();
  cluster_.Wait(ids.back());
  EXPECT_EQ(std::ranges::adjacent_find(ids, std::greater_equal()), ids.end());
  EXPECT_THAT(ran_, ElementsAre("1", "2", "3", "4"));
}

TEST_F(EngineTest, AScheduleThatMissedManyTimesRunsOnce) {
  cluster_.Start();
  internal::Request put;
  put.mutable_put_schedule()->set_name("yearly");
  put.mutable_put_schedule()->set_cron("@yearly");
  *put.mutable_put_schedule()->mutable_job() = JobFor("note", "k", "tick");
  const absl::Duration due = ToDuration(cluster_.Ask(put).schedule().next());

  cluster_.clock_offset = absl::UnixEpoch() + due + (10 * 365 + 100) * kDay - absl::Now();
  cluster_.Restart();
  cluster_.RunUntil([&] { return cluster_.Sum("note", &KindStats::succeeded) > 0; });
  cluster_.Restart();
  internal::Request list;
  list.mutable_list_schedules();
  const v1::ListSchedulesResponse listed = cluster_.Ask(list).schedules();
  ASSERT_EQ(listed.schedules_size(), 1);
  EXPECT_GT(ToDuration(listed.schedules(0).next()), due + 11 * 364 * kDay);
  EXPECT_EQ(cluster_.List().size(), 1);
  EXPECT_THAT(ran_, ElementsAre("tick"));
}

TEST_F(EngineTest, BackoffDoublesUpToItsCapAndHoldsTheKey) {
  cluster_.settings.policies["fail"] = {
      .max_attempts = 5, .backoff = absl::Hours(1), .max_backoff = absl::Hours(5)};
  cluster_.Start();
  const std::string id = cluster_.Submit(JobFor("fail", "k")).id();
  const std::string behind = cluster_.Submit(JobFor("fail", "k")).id();
  for (const double hours : {1, 2, 4, 4}) {
    cluster_.RunUntil([&] { return cluster_.Sum("fail", &KindStats::attempts_failed) == 1; });
    const v1::Job job = cluster_.Get(id);
    ASSERT_EQ(job.status(), v1::JOB_STATUS_RETRYING);
    EXPECT_EQ(cluster_.Get(behind).status(), v1::JOB_STATUS_BLOCKED);
    const absl::Duration wait =
        ToDuration(job.next_attempt()) - ToDuration(job.errors().rbegin()->time());
    EXPECT_GE(wait, absl::Hours(hours) - absl::Seconds(1));
    EXPECT_LE(wait, absl::Hours(hours * 1.25) + absl::Minutes(1));
    cluster_.Crash(cluster_.incarnations()[0]);
    cluster_.clock_offset += wait;
    cluster_.Start();
  }
  const v1::Job job = cluster_.Wait(id);
  EXPECT_EQ(job.status(), v1::JOB_STATUS_FAILED);
  EXPECT_EQ(job.attempt(), 5);
  EXPECT_EQ(job.error(), "not now");
}

TEST_F(EngineTest, AFailedJobExpiresAndFreesItsIdempotencyKey) {
  cluster_.Start();
  v1::JobSpec job = JobFor("fail", "k");
  job.set_max_attempts(1);
  job.set_idempotency_key("once");
  const std::string id = cluster_.Submit(job).id();
  cluster_.Wait(id);
  cluster_.clock_offset = 13 * kDay;
  cluster_.Restart();
  EXPECT_EQ(cluster_.Submit(job).id(), id);

  cluster_.clock_offset = 15 * kDay;
  cluster_.RunUntil([&] { return cluster_.Sum("fail", &KindStats::failed_kept) == 0; });
  EXPECT_TRUE(cluster_.List().empty());
  EXPECT_NE(cluster_.Submit(job).id(), id);
}

}  // namespace
}  // namespace gyre
