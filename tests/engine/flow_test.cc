// Flow control, where it meets the store, several kernels and large numbers.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernel/sleep.h"
#include "tests/engine/cluster.h"

namespace gyre {
namespace {

using ::testing::HasSubstr;

v1::JobSpec InGroup(const std::string& kind, const std::string& group) {
  v1::JobSpec job = JobFor(kind);
  job.set_group(group);
  return job;
}

v1::Limit LimitOn(const std::string& name, const std::vector<std::string>& kinds) {
  v1::Limit limit;
  limit.set_name(name);
  limit.mutable_kinds()->Add(kinds.begin(), kinds.end());
  return limit;
}

void SetRate(v1::Limit& limit, uint64_t starts, absl::Duration period) {
  limit.mutable_rate()->set_starts(starts);
  SetDuration(*limit.mutable_rate()->mutable_period(), period);
}

class FlowTest : public testing::Test {
 protected:
  FlowTest() { cluster_.settings.lease_grace = absl::Hours(1); }

  // Each job counts as running for a millisecond.
  void Serve(const std::vector<std::string>& kinds) {
    for (const std::string& kind : kinds) {
      cluster_.handlers.push_back({kind, [this](Job& job) { return Run(job); }});
    }
  }
  Task<Result> Run(Job& job) {
    const std::string kind(job.kind());
    ++running_[kind];
    most_ab_ = std::max(most_ab_, running_["a"] + running_["b"]);
    most_bc_ = std::max(most_bc_, running_["b"] + running_["c"]);
    co_await Sleep(absl::Milliseconds(1));
    --running_[kind];
    ++done_[kind];
    co_return std::string(job.payload());
  }

  void Change(const internal::FlowChange& change) {
    internal::Request request;
    *request.mutable_change_flow() = change;
    EXPECT_EQ(cluster_.Ask(request).report().message(), "");
  }
  void Set(const v1::Limit& limit) {
    internal::FlowChange change;
    *change.mutable_set_limit() = limit;
    Change(change);
  }
  std::vector<Leased> Pull(const std::string& kind, uint32_t slots) {
    return cluster_.Pull(PullOf(kind, slots, /*ticket=*/1));
  }
  v1::WhyResponse Why(const std::string& id) {
    internal::Request request;
    request.set_why(ParseJobId(id).value());
    return cluster_.Ask(request).why();
  }

  std::map<std::string, int> running_;
  std::map<std::string, int> done_;
  std::map<std::string, int> started_;  // By group.
  int most_ab_ = 0;
  int most_bc_ = 0;
  Cluster cluster_;
};

TEST_F(FlowTest, ANewOwnerFindsEveryGroupOnDisk) {
  // More than one lookup finds, some in runs and some alone, with names that are each other's
  // start.
  constexpr size_t kGroups = 2500;
  cluster_.Start();
  std::multiset<std::string> submitted;
  {
    Client client(cluster_.router());
    for (size_t index = 0; index < kGroups; ++index) {
      const std::string group = absl::StrCat(index % 3 == 0 ? "a/" : "é", index);
      client.Submit(InGroup("mail", group), 1 + index % 2);
      for (size_t copy = 0; copy <= index % 2; ++copy) submitted.insert(group);
    }
    cluster_.RunUntil([&] { return client.idle(); });
  }
  cluster_.Restart();
  std::multiset<std::string> leased;
  while (leased.size() < submitted.size()) {
    for (const Leased& each : Pull("mail", 256)) leased.emplace(each.spec.group());
  }
  EXPECT_EQ(leased, submitted);
}

TEST_F(FlowTest, AnUrgentGroupOnDiskGoesBeforeALessUrgentJob) {
  cluster_.Start();
  cluster_.Submit(JobFor("mail"));
  v1::JobSpec urgent = InGroup("mail", "acme");
  urgent.set_priority(5);
  cluster_.Submit(urgent);
  cluster_.Restart();
  EXPECT_EQ(Pull("mail", 1).at(0).spec.group(), "acme");
}

TEST_F(FlowTest, AGroupCannotTakeAllOfTheSlotsThatComeFreeAtOnce) {
  cluster_.Start();
  cluster_.SubmitCopies(InGroup("mail", "first"), 500);
  cluster_.SubmitCopies(InGroup("mail", "second"), 500);
  std::map<std::string, int> slots;
  for (const Leased& each : Pull("mail", 100)) ++slots[std::string(each.spec.group())];
  EXPECT_EQ(slots, (std::map<std::string, int>{{"first", 50}, {"second", 50}}));
}

TEST_F(FlowTest, AJobDeepInABacklogOnDiskExpiresAndFreesItsKey) {
  cluster_.settings.cache_bytes = 0;
  cluster_.Start();
  cluster_.SubmitCopies(JobFor("mail"), 2000);
  v1::JobSpec job = JobFor("mail", "k");
  SetDuration(*job.mutable_expire_after(), absl::Hours(1));
  const std::string expiring = cluster_.Submit(job).id();
  const std::string behind = cluster_.Submit(JobFor("mail", "k")).id();
  job.clear_key();
  cluster_.SubmitCopies(job, 300);
  cluster_.Restart();
  EXPECT_EQ(cluster_.Get(behind).status(), v1::JOB_STATUS_BLOCKED);

  cluster_.clock_offset = absl::Hours(1);
  cluster_.RunUntil([&] { return cluster_.Sum("mail", &KindStats::failed) == 301; });
  EXPECT_THAT(cluster_.Get(expiring).error(), HasSubstr("had not started within 1h"));
  EXPECT_EQ(cluster_.Get(behind).status(), v1::JOB_STATUS_QUEUED);
  EXPECT_EQ(cluster_.Sum("mail", &KindStats::queued), 2001);
}

TEST_F(FlowTest, ADebouncedJobOnDiskIsMergedIntoUntilItStarts) {
  cluster_.settings.cache_bytes = 0;
  cluster_.Start();
  v1::JobSpec job = JobFor("index", "k", "first");
  job.mutable_debounce()->set_key("document");
  SetDuration(*job.mutable_debounce()->mutable_window(), absl::Hours(1));
  const std::string id = cluster_.Submit(job).id();
  cluster_.clock_offset = absl::Hours(1);
  cluster_.RunUntil([&] { return cluster_.Sum("index", &KindStats::queued) == 1; });
  const std::string behind = cluster_.Submit(JobFor("index", "k", "behind")).id();
  cluster_.Restart();

  job.set_payload("second");
  EXPECT_EQ(cluster_.Submit(job).id(), id);
  EXPECT_EQ(cluster_.Get(behind).status(), v1::JOB_STATUS_QUEUED);
  cluster_.Cancel(behind);
  cluster_.clock_offset = absl::Hours(2);
  cluster_.Restart();
  EXPECT_EQ(Pull("index", 1).at(0).spec.payload(), "second");
  cluster_.Restart();
  EXPECT_NE(cluster_.Submit(job).id(), id);
}

TEST_F(FlowTest, AKindUnderTwoBusyLimitsGetsItsTurns) {
  Serve({"a", "b", "c"});
  cluster_.Start();
  cluster_.Start();
  for (v1::Limit limit : {LimitOn("ab", {"a", "b"}), LimitOn("bc", {"b", "c"})}) {
    limit.set_concurrency(1);
    Set(limit);
  }
  // These two outlast the test.
  cluster_.SubmitCopies(JobFor("a"), 100'000);
  cluster_.SubmitCopies(JobFor("c"), 100'000);
  cluster_.SubmitCopies(JobFor("b"), 4);
  cluster_.RunUntil([&] { return done_["b"] == 4; });
  EXPECT_EQ(most_ab_, 1);
  EXPECT_EQ(most_bc_, 1);
  EXPECT_LT(std::max(done_["a"], done_["c"]), 100'000);
}

TEST_F(FlowTest, AGroupWithAConcurrencyOfItsOwnGetsItsShareOfARate) {
  cluster_.handlers.push_back({"a", [this](Job& job) -> Task<Result> {
                                 ++started_[std::string(job.group())];
                                 if (job.group() == "slow") co_await Sleep(absl::Hours(1));
                                 co_return "";
                               }});
  cluster_.Start();
  v1::Limit all = LimitOn("all", {"a"});
  SetRate(all, 200, absl::Seconds(1));
  Set(all);
  v1::Limit own = LimitOn("own", {"a"});
  own.set_group("slow");
  own.set_concurrency(10);
  Set(own);
  cluster_.SubmitCopies(InGroup("a", "quick"), 100'000);
  cluster_.SubmitCopies(InGroup("a", "slow"), 20);
  cluster_.RunUntil([&] { return started_["slow"] == 10; });
  const int before = started_["quick"];
  cluster_.RunUntil([&] { return started_["quick"] > before + 20; });
  EXPECT_EQ(started_["slow"], 10);
}

TEST_F(FlowTest, FarMoreLimitedGroupsThanSlotsAllGetThroughTheirBursts) {
  constexpr int kGroups = 20'000;
  cluster_.Start();
  v1::Limit limit = LimitOn("daily", {"mail"});
  limit.set_each_group(true);
  SetRate(limit, 1, absl::Hours(24));
  Set(limit);
  {
    Client client(cluster_.router());
    for (int group = 0; group < kGroups; ++group) {
      client.Submit(InGroup("mail", std::to_string(group)), 2);
    }
    cluster_.RunUntil([&] { return client.idle(); });
  }
  std::set<std::string> groups;
  while (groups.size() < kGroups) {
    for (const Leased& each : Pull("mail", 256)) {
      ASSERT_TRUE(groups.emplace(each.spec.group()).second);
    }
  }
}

TEST_F(FlowTest, NewGroupsWithoutEndDoNotShutOutAnOldOne) {
  cluster_.Start();
  cluster_.SubmitCopies(InGroup("mail", "old"), 10);
  EXPECT_EQ(Pull("mail", 1).at(0).spec.group(), "old");
  for (int index = 0; index < 40; ++index) {
    cluster_.Submit(InGroup("mail", absl::StrCat("alone", index)));
    EXPECT_NE(Pull("mail", 1).at(0).spec.group(), "old");
  }
  for (int index = 0; index < 100; ++index) {
    cluster_.Submit(InGroup("mail", absl::StrCat("crowd", index)));
  }
  int waited = 0;
  while (Pull("mail", 1).at(0).spec.group() != "old") ++waited;
  EXPECT_EQ(waited, 32);
}

TEST_F(FlowTest, WhatASlowRateHasUsedOutlivesItsCoordinator) {
  Serve({"a"});
  cluster_.Start();
  v1::Limit limit = LimitOn("daily", {"a"});
  limit.set_each_group(true);
  SetRate(limit, 1, absl::Hours(24));
  limit.set_burst(3);
  Set(limit);
  cluster_.SubmitCopies(InGroup("a", "used"), 3);
  cluster_.RunUntil([&] { return done_["a"] == 3; });

  cluster_.Restart();
  const std::string held = cluster_.Submit(InGroup("a", "used")).id();
  cluster_.Wait(cluster_.Submit(InGroup("a", "other")).id());
  cluster_.RunUntil([&] { return Why(held).has_until(); });
  EXPECT_EQ(Why(held).limit(), "daily");
  EXPECT_EQ(done_["a"], 4);

  // To set it again, as each deployment might, gives nothing back; to loosen it does.
  limit.add_kinds("b");
  Set(limit);
  cluster_.Wait(cluster_.Submit(InGroup("a", "other")).id());
  cluster_.RunUntil([&] { return Why(held).has_until(); });
  EXPECT_EQ(done_["a"], 5);
  SetRate(limit, 100, absl::Seconds(1));
  Set(limit);
  EXPECT_EQ(cluster_.Wait(held).status(), v1::JOB_STATUS_SUCCEEDED);
}

TEST_F(FlowTest, AThousandLimitsAndTenThousandPausesReachAKernelThatJoins) {
  Serve({"a"});
  cluster_.Start();
  const auto group = [](int index) { return absl::StrCat(index, std::string(100, '.')); };
  for (int first = 0; first < 11'000; first += 1000) {
    Client client(cluster_.router());
    for (int index = first; index < first + 1000; ++index) {
      internal::Request request;
      if (first == 0) {
        v1::Limit& limit = *request.mutable_change_flow()->mutable_set_limit() =
            LimitOn(absl::StrCat("limit", index), {"a"});
        limit.set_group(group(index));
        SetRate(limit, 1, absl::Hours(1));
      } else {
        request.mutable_change_flow()->mutable_pause()->set_group(group(index));
      }
      client.Send(request);
    }
    cluster_.RunUntil([&] { return client.idle(); });
    for (const auto& replies : client.replies) ASSERT_TRUE(replies.back().has_flow_changed());
  }
  cluster_.Start();
  cluster_.SubmitCopies(InGroup("a", group(10'999)), 10);
  cluster_.SubmitCopies(InGroup("a", group(999)), 10);
  cluster_.SubmitCopies(InGroup("a", "free"), 10);
  cluster_.RunUntil([&] { return done_["a"] >= 11; });
  EXPECT_EQ(cluster_.Sum("a", &KindStats::queued), 19);

  int listed = 0;
  internal::Request list;
  list.mutable_list_flow();
  do {
    const v1::ListFlowResponse page = cluster_.Ask(list).flow();
    listed += page.limits_size() + page.holds_size();
    list.mutable_list_flow()->set_page_token(page.next_page_token());
  } while (!list.list_flow().page_token().empty());
  EXPECT_EQ(listed, 11'000);
}

}  // namespace
}  // namespace gyre
