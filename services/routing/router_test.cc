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
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::Reply;
using internal::Request;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Sent {
  uint64_t to = 0;
  Request request;
};

struct Recorder : Transport {
  void Send(uint64_t to, std::string_view request) override {
    sent.push_back({to});
    EXPECT_TRUE(Decode(request, sent.back().request));
  }
  std::vector<Sent> sent;
};

struct Client : Router::Caller {
  using Caller::Caller;
  using Caller::Close;
  using Caller::idle;
  using Caller::Send;
  using Caller::SendTo;
  using Caller::submitting_bytes;

  void OnReply(uint64_t tag, Reply& reply, bool last) override {
    tags.push_back(tag);
    replies.push_back(reply);
    lasts += last ? 1 : 0;
  }
  void OnAbort(const absl::Status& reason) override { aborted = reason; }

  std::vector<uint64_t> tags;
  std::vector<Reply> replies;
  int lasts = 0;
  absl::Status aborted;
};

Request Submit(const std::string& key, const std::string& payload, bool wait = false) {
  Request request;
  request.mutable_submit()->mutable_job()->set_kind("kind");
  request.mutable_submit()->mutable_job()->set_key(key);
  request.mutable_submit()->mutable_job()->set_payload(payload);
  request.mutable_submit()->set_wait(wait);
  return request;
}

Request Offer() {
  Request request;
  request.mutable_offer()->set_kind("kind");
  return request;
}

Reply ReplyTo(const Sent& sent, bool more = false) {
  Reply reply;
  reply.set_number(sent.request.number());
  reply.set_more(more);
  reply.mutable_report()->mutable_job()->set_id(
      FormatJobId(MakeJobId(1, sent.request.partition())));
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

  void Bounce(const Sent& sent) { router_.OnReply(RetryReply(sent.request.number())); }

  SimulatedLoop sim_;
  Recorder transport_;
  Router router_{sim_.loop(), transport_};
  Client client_{router_};
};

TEST_F(RouterTest, APartitionHasOneBatchInFlight) {
  client_.Send(0, Submit("k", "a"));
  client_.Send(1, Submit("k", "b"));
  const std::vector<Sent> first = Pass();
  ASSERT_THAT(Payloads(first), ElementsAre("a", "b"));
  client_.Send(2, Submit("k", "c"));
  client_.Send(3, Submit("other", "d"));
  router_.OnReply(ReplyTo(first[0]));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("d"));
  router_.OnReply(ReplyTo(first[1]));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("c"));
  EXPECT_THAT(client_.tags, ElementsAre(0, 1));
}

TEST_F(RouterTest, BouncedSubmissionsStayAheadOfLaterOnes) {
  for (const char* payload : {"a", "b", "c"}) client_.Send(0, Submit("k", payload));
  const std::vector<Sent> first = Pass();
  client_.Send(0, Submit("k", "d"));
  router_.OnReply(ReplyTo(first[0]));
  Bounce(first[1]);
  Bounce(first[2]);
  GiveAllTo(2);
  const Sent probe = Only();
  EXPECT_EQ(probe.to, 2);
  EXPECT_EQ(probe.request.submit().job().payload(), "b");
  router_.OnReply(ReplyTo(probe));
  EXPECT_THAT(Payloads(Pass()), ElementsAre("c", "d"));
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
  router_.OnReply(ReplyTo(second));
  EXPECT_EQ(client_.submitting_bytes(), 0);

  client_.Send(0, Submit("k", "b"));
  const internal::Token next = Only().request.submit().token();
  EXPECT_EQ(next.sequence(), token.sequence() + 1);
  EXPECT_EQ(next.answered_below(), next.sequence());
}

TEST_F(RouterTest, ASendersOwnTokenIsKeptAndPlacesAKeylessJob) {
  Request request = Submit("", "a");
  request.mutable_submit()->mutable_token()->set_sender(7);
  request.mutable_submit()->mutable_token()->set_sequence(9);
  client_.Send(0, request);
  client_.Send(1, request);
  const std::vector<Sent> sent = Pass();
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent[0].request.partition(), sent[1].request.partition());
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
  router_.OnReply(ErrorReply(Only().request.number(), absl::ResourceExhaustedError("full")));
  Client other(router_);
  client_.Send(1, Submit("k", "same actor"));
  client_.Send(2, Submit("j", "other actor"));
  other.Send(0, Submit("k", "other caller"));
  EXPECT_THAT(Payloads(Pass()), ::testing::UnorderedElementsAre("other caller", "other actor"));
  ASSERT_THAT(client_.tags, ElementsAre(0, 1));
  EXPECT_EQ(client_.replies[1].report().code(), client_.replies[0].report().code());
}

TEST_F(RouterTest, AnAcceptedSubmissionStandsAsAWaitAndFollowsItsJob) {
  client_.Send(0, Submit("k", "a", /*wait=*/true));
  router_.OnReply(ReplyTo(Only(), /*more=*/true));
  EXPECT_EQ(client_.submitting_bytes(), 0);
  GiveAllTo(2);
  router_.OnLost(1);
  const Sent wait = Only();
  EXPECT_EQ(wait.to, 2);
  EXPECT_EQ(FormatJobId(wait.request.wait()), client_.replies.at(0).report().job().id());
  router_.OnReply(ReplyTo(wait, /*more=*/true));

  GiveAllTo(1);
  Bounce(wait);
  const Sent again = Only();
  EXPECT_EQ(again.to, 1);
  router_.OnReply(ReplyTo(again));
  EXPECT_EQ(client_.replies.size(), 2);
  EXPECT_EQ(client_.lasts, 1);
  EXPECT_TRUE(client_.idle());
}

TEST_F(RouterTest, ClosingDropsWhatWaitsAndWithdrawsWhatStandsOrComesToStand) {
  client_.Send(0, Submit("k", "stands", /*wait=*/true));
  const Sent standing = Only();
  router_.OnReply(ReplyTo(standing, /*more=*/true));
  client_.Send(1, Submit("k", "in flight", /*wait=*/true));
  const Sent in_flight = Only();
  client_.Send(2, Submit("k", "waits"));
  client_.Close();
  const Sent first = Only();
  EXPECT_TRUE(first.request.withdraw());
  EXPECT_EQ(first.request.number(), standing.request.number());
  router_.OnReply(ReplyTo(in_flight, /*more=*/true));
  const Sent second = Only();
  EXPECT_TRUE(second.request.withdraw());
  EXPECT_EQ(second.request.number(), in_flight.request.number());
  EXPECT_THAT(client_.tags, ElementsAre(0));
}

TEST_F(RouterTest, AddressedRequestsTakeNoLaneAndEndWithTheirLink) {
  GiveAllTo(0);
  client_.SendTo(2, 0, Offer());
  const Sent standing = Only();
  EXPECT_EQ(standing.to, 2);
  client_.SendTo(2, 1, Offer());
  Only();
  router_.OnReply(ReplyTo(standing, /*more=*/true));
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
  router_.OnReply(ReplyTo(offer, /*more=*/true));
  const Sent withdrawal = Only();
  EXPECT_EQ(withdrawal.to, 2);
  EXPECT_TRUE(withdrawal.request.withdraw());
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
  void Accept(const Request& request) {
    const internal::Token& token = request.submit().token();
    std::set<uint64_t>& seen = sequences[request.partition()];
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
      if (sent.to != owner || one_in(20)) bouncing.insert(sent.request.partition());
      const bool bounced = bouncing.contains(sent.request.partition());
      if (!bounced) ledger.Accept(sent.request);
      if (deaf.contains(sent.to)) continue;
      router_.OnReply(bounced ? RetryReply(sent.request.number()) : ReplyTo(sent));
    }
    for (const uint64_t link : deaf) router_.OnLost(link);
  }
  EXPECT_EQ(ledger.accepted, expected);
  EXPECT_EQ(client_.tags.size(), kJobs);
  EXPECT_EQ(std::set(client_.tags.begin(), client_.tags.end()).size(), kJobs);
  EXPECT_TRUE(client_.idle());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RouterPropertyTest, ::testing::Range(0, 20));

}  // namespace
}  // namespace gyre
