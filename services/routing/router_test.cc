#include "services/routing/router.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernel/testing.h"
#include "services/protocol/reports.h"
#include "services/routing/requester.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A request, or one job of a submission.
struct Sent {
  uint64_t to = 0;
  uint64_t number = 0;
  uint32_t index = 0;
  Partition partition = 0;
  bool withdraw = false;
  internal::Request request;
};

struct Recorder : Transport {
  void Send(uint64_t to, std::vector<Request> requests) override {
    for (const Request& each : requests) {
      Sent one{to, each.number, 0, each.partition, each.withdraw};
      const auto* submission = std::get_if<Submission>(each.body.get());
      if (submission == nullptr) {
        one.request = std::get<internal::Request>(*each.body);
        sent.push_back(one);
        continue;
      }
      for (const SubmittedJob& job : submission->jobs) {
        *one.request.mutable_submit()->mutable_job() = job.spec.Decoded();
        internal::Token& token = *one.request.mutable_submit()->mutable_token();
        token.set_sender(submission->token.sender);
        token.set_sequence(job.sequence);
        token.set_answered_below(submission->token.answered_below);
        one.partition = job.partition.value();
        sent.push_back(one);
        ++one.index;
      }
    }
  }
  std::vector<Sent> sent;
};

struct Client : Requester {
  explicit Client(Router& router)
      : Requester(router, router, [this](const Answer& answer) {
          if (answer.aborted) {
            aborted = StatusOf(answer.head().report());
            return;
          }
          tags.push_back(answer.tag);
          replies.push_back(answer.head());
          lasts += answer.last ? 1 : 0;
        }) {}

  std::vector<uint64_t> tags;
  std::vector<internal::Reply> replies;
  int lasts = 0;
  absl::Status aborted;
};

internal::Request Submit(const std::string& key, const std::string& payload, bool wait = false) {
  internal::Request request;
  request.mutable_submit()->mutable_job()->set_kind("kind");
  request.mutable_submit()->mutable_job()->set_key(key);
  request.mutable_submit()->mutable_job()->set_payload(payload);
  request.mutable_submit()->set_wait(wait);
  return request;
}

internal::Request Offer() {
  internal::Request request;
  request.mutable_offer()->set_kind("kind");
  return request;
}

internal::Reply ReplyTo(const Sent& sent, bool more = false) {
  internal::Reply reply;
  reply.set_number(sent.number);
  reply.set_index(sent.index);
  reply.set_more(more);
  reply.mutable_report()->mutable_job()->set_id(FormatJobId(MakeJobId(1, sent.partition)));
  return reply;
}

std::vector<std::string> Payloads(const std::vector<Sent>& batch) {
  std::vector<std::string> payloads;
  payloads.reserve(batch.size());
  for (const Sent& sent : batch) payloads.push_back(sent.request.submit().job().payload());
  return payloads;
}

class RouterTest : public ::testing::Test {
 protected:
  RouterTest() {
    router_.SetMembers({1, 2});
    GiveAllTo(1);
  }

  void GiveAllTo(uint64_t owner, bool stopping = false) {
    std::array<uint64_t, kPartitionCount> owners{};
    owners.fill(owner);
    router_.SetOwners(owners, stopping);
  }

  // Returns what was sent meanwhile.
  std::vector<Sent> Pass(absl::Duration time = absl::Milliseconds(15)) {
    bool passed = false;
    Timer timer(sim_.loop());
    timer.Start(time, [&] { passed = true; });
    sim_.RunUntil([&] { return passed; });
    return std::exchange(transport_.sent, {});
  }

  Sent Only() {
    const std::vector<Sent> sent = Pass();
    EXPECT_EQ(sent.size(), 1);
    return sent.empty() ? Sent() : sent[0];
  }

  void Give(const internal::Reply& reply) {
    router_.OnReplies({{reply}});
    sim_.loop().Run(RunMode::kNoWait);
  }

  // Without keys. Returns how many went to each partition, by kernel.
  std::map<uint64_t, std::multiset<size_t>> Deal(size_t count) {
    Submission submission;
    submission.jobs.resize(count, {.spec = Spec(Submit("", "").submit().job())});
    client_.Submit(std::move(submission));
    std::map<std::pair<uint64_t, Partition>, size_t> counts;
    for (const Sent& sent : Pass()) ++counts[{sent.to, sent.partition}];
    std::map<uint64_t, std::multiset<size_t>> runs;
    for (const auto& [place, jobs] : counts) runs[place.first].insert(jobs);
    return runs;
  }

  void ShareBetweenTwo() {
    std::array<uint64_t, kPartitionCount> owners{};
    for (size_t i = 0; i < owners.size(); ++i) owners[i] = 1 + i % 2;
    router_.SetOwners(owners, /*stopping=*/false);
  }

  // One batch of a sender that numbers its jobs. Each job's payload and tag are its sequence.
  void SubmitNumbered(const std::vector<std::string>& keys, bool wait = false) {
    Submission submission{.token = {.sender = 7, .stream = 1}};
    for (const std::string& key : keys) {
      const Spec spec(Submit(key, absl::StrCat(sequence_)).submit().job());
      submission.jobs.push_back(
          {.tag = sequence_, .sequence = sequence_, .spec = spec, .wait = wait});
      ++sequence_;
    }
    client_.Submit(std::move(submission));
  }

  void Bounce(const Sent& sent) { Give(RetryReply(sent.number)); }

  SimulatedLoop sim_;
  Recorder transport_;
  ServiceTable services_;
  const Spawned<Router> service_{{sim_.loop(), services_}, transport_};
  Router& router_ = *service_;
  Client client_{router_};
  uint64_t sequence_ = 0;
};

TEST_F(RouterTest, ARequesterHasOneSubmissionInFlightToAPartition) {
  client_.Send(0, Submit("k", "a"));
  client_.Send(1, Submit("k", "b"));
  const std::vector<Sent> first = Pass();
  ASSERT_THAT(Payloads(first), ElementsAre("a", "b"));
  client_.Send(2, Submit("k", "c"));
  client_.Send(3, Submit("other", "d"));
  Client other(router_);
  other.Send(0, Submit("k", "e"));
  Give(ReplyTo(first[0]));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("d", "e"));
  Give(ReplyTo(first[1]));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("c"));
  EXPECT_THAT(client_.tags, ElementsAre(0, 1));
}

TEST_F(RouterTest, BouncedSubmissionsStayAheadOfLaterOnes) {
  for (const char* payload : {"a", "b", "c"}) client_.Send(0, Submit("k", payload));
  const std::vector<Sent> first = Pass();
  client_.Send(0, Submit("k", "d"));
  Give(ReplyTo(first[0]));
  Bounce(first[1]);
  Bounce(first[2]);
  GiveAllTo(2);
  const std::vector<Sent> again = Pass();
  ASSERT_THAT(Payloads(again), ElementsAre("b", "c"));
  EXPECT_EQ(again[0].to, 2);
  Give(ReplyTo(first[1]));
  Give(ReplyTo(again[1]));
  EXPECT_THAT(Pass(), IsEmpty());
  Give(ReplyTo(again[0]));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("d"));
}

TEST_F(RouterTest, NumberedJobsGoToEachKernelTogether) {
  ShareBetweenTwo();
  std::vector<std::string> keys(1000);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = absl::StrCat(i);
  SubmitNumbered(keys);
  std::map<uint64_t, size_t> requests;
  for (const Sent& sent : Pass()) {
    EXPECT_EQ(sent.to, 1 + sent.partition % 2);
    ++requests[sent.number];
  }
  ASSERT_EQ(requests.size(), 2);
  EXPECT_EQ(requests.begin()->second + requests.rbegin()->second, keys.size());
}

TEST_F(RouterTest, JobsThatWentTogetherAreSentAgainApartAndKeepTheirOrder) {
  SubmitNumbered({"a", "b", "c"}, /*wait=*/true);
  const std::vector<Sent> first = Pass();
  ASSERT_EQ(first.size(), 3);
  SubmitNumbered({"b"});
  SubmitNumbered({"c"});
  SubmitNumbered({"a"});
  EXPECT_THAT(Pass(), IsEmpty());
  Give(ReplyTo(first[0], /*more=*/true));
  Bounce(first[1]);

  std::map<std::string, Sent> again;
  for (const Sent& sent : Pass()) {
    again[sent.withdraw ? "withdrawal" : sent.request.submit().job().payload()] = sent;
  }
  EXPECT_EQ(again.size(), 4);
  EXPECT_EQ(again.at("withdrawal").number, first[0].number);
  Give(ReplyTo(again.at("5")));
  const Sent wait = Only();
  EXPECT_TRUE(wait.request.has_wait());
  EXPECT_EQ(wait.partition, first[0].partition);
  Give(ReplyTo(again.at("2")));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("4"));
  Give(ReplyTo(again.at("1")));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("3"));
}

TEST_F(RouterTest, KeylessJobsGoInRunsAndEvenAFewReachEveryKernel) {
  ShareBetweenTwo();
  using Runs = std::map<uint64_t, std::multiset<size_t>>;
  EXPECT_EQ(Deal(6), (Runs{{1, {3}}, {2, {3}}}));
  EXPECT_EQ(Deal(1000), (Runs{{1, {256, 256}}, {2, {232, 256}}}));
}

TEST_F(RouterTest, KeylessJobsGoRoundAKernelThatIsBlockedOrSlow) {
  ShareBetweenTwo();
  router_.SetMembers({1, 2}, /*blocked=*/{2});
  EXPECT_FALSE(Deal(1000).contains(2));
  router_.SetMembers({1, 2});
  Pass(absl::Milliseconds(100));
  EXPECT_FALSE(Deal(1000).contains(1));
}

TEST_F(RouterTest, AListLeavesAKernelThatTurnsOutToBeBlocked) {
  ShareBetweenTwo();
  internal::Request list;
  list.mutable_list()->set_allow_partial(true);
  client_.Send(7, list);
  const Sent first = Only();
  router_.SetMembers({1, 2}, /*blocked=*/{1, 2});
  EXPECT_THAT(Pass(), IsEmpty());
  router_.SetMembers({1, 2}, /*blocked=*/{first.to});
  const Sent second = Only();
  EXPECT_NE(second.to, first.to);
  Give(ReplyTo(first));
  EXPECT_THAT(client_.tags, IsEmpty());
  Give(ReplyTo(second));
  EXPECT_THAT(client_.tags, ElementsAre(7));
}

// If each piece of news took a look at every wait, this would run for an hour.
TEST_F(RouterTest, NewsOfABlockedKernelCostsNothingForEachWait) {
  constexpr size_t kWaits = 100'000;
  ShareBetweenTwo();
  internal::Request wait;
  for (size_t n = 0; n < kWaits; ++n) {
    wait.set_wait(MakeJobId(1 + n, n % kPartitionCount));
    client_.Send(n, wait);
  }
  size_t sent = 0;
  while (sent < kWaits) sent += Pass().size();
  for (int news = 0; news < 1'000'000; ++news) router_.SetMembers({1, 2}, /*blocked=*/{2});
  EXPECT_THAT(Pass(), IsEmpty());
}

TEST_F(RouterTest, AfterALostLinkASubmissionGoesAgainWithItsToken) {
  client_.Send(0, Submit("k", "a"));
  const Sent first = Only();
  const internal::Token& token = first.request.submit().token();
  EXPECT_NE(token.sender(), 0);
  router_.OnLost(1);
  const Sent second = Only();
  EXPECT_EQ(second.request.SerializeAsString(), first.request.SerializeAsString());
  EXPECT_GT(client_.submitting_bytes(), 0);
  Give(ReplyTo(second));
  EXPECT_EQ(client_.submitting_bytes(), 0);

  client_.Send(0, Submit("k", "b"));
  const internal::Token next = Only().request.submit().token();
  EXPECT_EQ(next.sequence(), token.sequence() + 1);
  EXPECT_EQ(next.answered_below(), next.sequence());
}

TEST_F(RouterTest, ASendersOwnTokenIsKeptAndPlacesAKeylessJob) {
  internal::Request request = Submit("", "a");
  request.mutable_submit()->mutable_token()->set_sender(7);
  request.mutable_submit()->mutable_token()->set_sequence(9);
  client_.Send(0, request);
  client_.Send(1, request);
  const std::vector<Sent> sent = Pass();
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent[0].partition, sent[1].partition);
  EXPECT_EQ(sent[1].request.submit().SerializeAsString(), request.submit().SerializeAsString());
}

TEST_F(RouterTest, ARequestWaitsTenSecondsForAnOwner) {
  GiveAllTo(0);
  client_.Send(0, Submit("k", "a"));
  EXPECT_THAT(Pass(absl::Milliseconds(9900)), IsEmpty());
  EXPECT_TRUE(client_.aborted.ok());
  Pass(absl::Milliseconds(200));
  EXPECT_TRUE(absl::IsUnavailable(client_.aborted));

  Client later(router_);
  later.Send(0, Submit("k", "b"));
  Pass(absl::Seconds(9));
  GiveAllTo(2);
  EXPECT_THAT(Payloads(Pass()), ElementsAre("b"));
}

TEST_F(RouterTest, NothingWaitsForAnOwnerWhileTheServerStops) {
  GiveAllTo(0, /*stopping=*/true);
  client_.Send(0, Submit("k", "a"));
  Pass();
  EXPECT_THAT(std::string(client_.aborted.message()), HasSubstr("shutting down"));
}

TEST_F(RouterTest, ARefusalForWantOfRoomSticksToTheCallerAndTheActor) {
  client_.Send(0, Submit("k", "a"));
  Give(ErrorReply(Only().number, absl::ResourceExhaustedError("full")));
  Client other(router_);
  client_.Send(1, Submit("k", "same actor"));
  client_.Send(2, Submit("j", "other actor"));
  other.Send(0, Submit("k", "other caller"));
  EXPECT_THAT(Payloads(Pass()), ::testing::UnorderedElementsAre("other caller", "other actor"));
  ASSERT_THAT(client_.tags, ElementsAre(0, 1));
  EXPECT_EQ(client_.replies[1].report().code(), client_.replies[0].report().code());
}

TEST_F(RouterTest, NoRefusalIsPassedOnWhileACopyFromALostLinkMayArrive) {
  SubmitNumbered({"a", "b"});
  ASSERT_EQ(Pass().size(), 2);
  router_.OnLost(1);
  Give(ErrorReply(Pass().at(0).number, absl::ResourceExhaustedError("full")));
  Pass();
  EXPECT_THAT(client_.tags, IsEmpty());
  EXPECT_TRUE(absl::IsUnavailable(client_.aborted));
}

TEST_F(RouterTest, ARefusalAfterABounceIsPassedOn) {
  client_.Send(0, Submit("k", "a"));
  Bounce(Only());
  Give(ErrorReply(Only().number, absl::ResourceExhaustedError("full")));
  Pass();
  EXPECT_THAT(client_.tags, ElementsAre(0));
}

TEST_F(RouterTest, AFullRouterStillPassesOnWhatWouldEmptyIt) {
  Submission flood;
  const Spec large(Submit("k", std::string(size_t{1} << 20, 'x')).submit().job());
  flood.jobs.resize(1024, {.spec = large});
  client_.Submit(std::move(flood));
  Pass();
  Client late(router_), broker(router_);
  late.Send(0, Submit("j", "refused"));
  broker.SendTo(1, 0, Offer());
  EXPECT_TRUE(Only().request.has_offer());
  EXPECT_THAT(std::string(late.aborted.message()), HasSubstr("1 GiB"));
  EXPECT_TRUE(broker.aborted.ok());
}

TEST_F(RouterTest, AnAcceptedSubmissionStandsAsAWaitAndFollowsItsJob) {
  client_.Send(0, Submit("k", "a", /*wait=*/true));
  Give(ReplyTo(Only(), /*more=*/true));
  EXPECT_EQ(client_.submitting_bytes(), 0);
  GiveAllTo(2);
  router_.OnLost(1);
  const Sent wait = Only();
  EXPECT_EQ(wait.to, 2);
  EXPECT_EQ(FormatJobId(wait.request.wait()), client_.replies.at(0).report().job().id());
  Give(ReplyTo(wait, /*more=*/true));

  GiveAllTo(1);
  Bounce(wait);
  const Sent again = Only();
  EXPECT_EQ(again.to, 1);
  Give(ReplyTo(again));
  EXPECT_EQ(client_.replies.size(), 2);
  EXPECT_EQ(client_.lasts, 1);
  EXPECT_TRUE(client_.idle());
}

TEST_F(RouterTest, ClosingDropsWhatWaitsAndWithdrawsWhatStandsOrComesToStand) {
  client_.Send(0, Submit("k", "stands", /*wait=*/true));
  const Sent standing = Only();
  Give(ReplyTo(standing, /*more=*/true));
  client_.Send(1, Submit("k", "in flight", /*wait=*/true));
  const Sent in_flight = Only();
  client_.Send(2, Submit("k", "waits"));
  client_.Close();
  const Sent first = Only();
  EXPECT_TRUE(first.withdraw);
  EXPECT_EQ(first.number, standing.number);
  Give(ReplyTo(in_flight, /*more=*/true));
  const Sent second = Only();
  EXPECT_TRUE(second.withdraw);
  EXPECT_EQ(second.number, in_flight.number);
  EXPECT_THAT(client_.tags, ElementsAre(0));
}

TEST_F(RouterTest, AddressedRequestsNeedNoOwnerAndEndWithTheirLink) {
  GiveAllTo(0);
  client_.SendTo(2, 0, Offer());
  const Sent standing = Only();
  EXPECT_EQ(standing.to, 2);
  client_.SendTo(2, 1, Offer());
  Only();
  Give(ReplyTo(standing, /*more=*/true));
  router_.OnLost(1);
  EXPECT_EQ(client_.lasts, 0);
  router_.OnLost(2);
  client_.SendTo(3, 2, Offer());
  EXPECT_THAT(Pass(), IsEmpty());
  ASSERT_EQ(client_.lasts, 3);
  for (size_t i = 1; i < 4; ++i) EXPECT_TRUE(client_.replies[i].retry());
}

TEST_F(RouterTest, AnAddressedRequestIsWithdrawnWhereItStands) {
  client_.SendTo(2, 0, Offer());
  const Sent offer = Only();
  client_.Close();
  EXPECT_THAT(Pass(), IsEmpty());
  Give(ReplyTo(offer, /*more=*/true));
  const Sent withdrawal = Only();
  EXPECT_EQ(withdrawal.to, 2);
  EXPECT_TRUE(withdrawal.withdraw);
}

TEST_F(RouterTest, OnlyAChangeOfMembersIsAnnounced) {
  int changes = 0;
  router_.WatchMembers([&] { ++changes; });
  router_.SetMembers({2, 1});
  EXPECT_EQ(changes, 0);
  router_.SetMembers({2, 3});
  EXPECT_EQ(changes, 1);
  EXPECT_TRUE(router_.members().contains(3));
}

// What all owners have made durable. Like the engine, it forgets tokens that it is told to.
struct Ledger {
  void Accept(const Sent& sent) {
    const internal::Request& request = sent.request;
    const internal::Token& token = request.submit().token();
    std::set<uint64_t>& seen = sequences[sent.partition];
    seen.erase(seen.begin(), seen.lower_bound(token.answered_below()));
    if (!seen.insert(token.sequence()).second) return;
    accepted[request.submit().job().key()].push_back(request.submit().job().payload());
  }

  std::map<Partition, std::set<uint64_t>> sequences;
  std::map<std::string, std::vector<std::string>> accepted;
};

class RouterPropertyTest : public RouterTest, public ::testing::WithParamInterface<int> {};

TEST_P(RouterPropertyTest, NothingIsReorderedDoubledOrLost) {
  constexpr int kJobs = 400;
  std::mt19937 random(GetParam());
  const auto one_in = [&](unsigned n) { return random() % n == 0; };
  Ledger ledger;
  std::map<std::string, std::vector<std::string>> expected;
  uint64_t owner = 1;
  int submitted = 0;
  for (int round = 0; round < 5000 && client_.lasts < kJobs; ++round) {
    for (auto n = random() % 8; n > 0 && submitted < kJobs; --n, ++submitted) {
      const std::string key = absl::StrCat(random() % 5);
      expected[key].push_back(absl::StrCat(submitted));
      client_.Send(submitted, Submit(key, expected[key].back()));
    }
    // The router hears of a new owner late, and for a while may know of none.
    if (one_in(10)) owner = 3 - owner;
    if (one_in(3)) GiveAllTo(one_in(5) ? 0 : owner);

    std::set<Partition> bouncing;
    std::set<uint64_t> deaf;  // Links whose replies are lost from here on.
    std::set<uint64_t> cut;   // And their requests too.
    for (const Sent& sent : Pass(absl::Milliseconds(4))) {
      if (one_in(30)) deaf.insert(sent.to);
      if (deaf.contains(sent.to) && one_in(3)) cut.insert(sent.to);
      if (cut.contains(sent.to)) continue;
      if (sent.to != owner || one_in(20)) bouncing.insert(sent.partition);
      const bool bounced = bouncing.contains(sent.partition);
      if (!bounced) ledger.Accept(sent);
      if (deaf.contains(sent.to)) continue;
      Give(bounced ? RetryReply(sent.number) : ReplyTo(sent));
    }
    for (const uint64_t link : deaf) router_.OnLost(link);
  }
  EXPECT_EQ(ledger.accepted, expected);
  EXPECT_EQ(client_.tags.size(), kJobs);
  EXPECT_EQ(std::set(client_.tags.begin(), client_.tags.end()).size(), kJobs);
  EXPECT_TRUE(client_.idle());
}

TEST_P(RouterPropertyTest, NorWhenJobsGoTogetherAndPartitionsMoveOneByOne) {
  constexpr int kJobs = 400;
  std::mt19937 random(GetParam());
  const auto one_in = [&](unsigned n) { return random() % n == 0; };
  Ledger ledger;
  std::map<std::string, std::vector<std::string>> expected;
  std::array<uint64_t, kPartitionCount> owners{};
  owners.fill(1);
  for (int round = 0; round < 5000 && client_.lasts < kJobs; ++round) {
    std::vector<std::string> keys(std::min<size_t>(random() % 8, kJobs - sequence_));
    for (size_t i = 0; i < keys.size(); ++i) {
      keys[i] = absl::StrCat(random() % 12);
      expected[keys[i]].push_back(absl::StrCat(sequence_ + i));
    }
    if (!keys.empty()) SubmitNumbered(keys);
    if (one_in(4)) {
      uint64_t& owner = owners[HashActor("kind", absl::StrCat(random() % 12)) % kPartitionCount];
      owner = 3 - owner;
    }
    if (one_in(3)) router_.SetOwners(owners, /*stopping=*/false);

    const std::vector<Sent> batch = Pass(absl::Milliseconds(4));
    std::set<uint64_t> bounced;
    for (const Sent& sent : batch) {
      if (sent.to != owners[sent.partition]) bounced.insert(sent.number);
    }
    std::set<uint64_t> deaf;
    for (const Sent& sent : batch) {
      if (one_in(30)) deaf.insert(sent.to);
      if (!bounced.contains(sent.number)) ledger.Accept(sent);
      if (deaf.contains(sent.to)) continue;
      Give(bounced.contains(sent.number) ? RetryReply(sent.number) : ReplyTo(sent));
    }
    for (const uint64_t link : deaf) router_.OnLost(link);
  }
  EXPECT_EQ(ledger.accepted, expected);
  EXPECT_EQ(client_.tags.size(), kJobs);
  EXPECT_TRUE(client_.idle());
  EXPECT_EQ(client_.submitting_bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RouterPropertyTest, ::testing::Range(0, 20));

}  // namespace
}  // namespace gyre
