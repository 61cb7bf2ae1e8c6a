#include "services/runtime/service.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernel/testing.h"
#include "services/runtime/backpressure.h"

namespace gyre {
namespace {

using ::testing::ElementsAre;

struct Recorder : Service {
  Recorder(Birth& birth, ServiceId id) : Service(birth, id) {}
  void Note(std::string word) { words.push_back(std::move(word)); }
  std::vector<std::string> words;
};

class ServiceTest : public ::testing::Test {
 protected:
  SimulatedLoop sim_;
  ServiceTable table_;
  const ServiceHost host_{sim_.loop(), table_};
  Spawned<Recorder> router_{host_, ServiceId::kRouter};
};

TEST_F(ServiceTest, APartRunsOnceBehindTheMessagesThatWait) {
  Part part(*router_, [this] { router_->Note("part"); });
  router_->mailbox().Post([&] { part.Soon(); });
  router_->Send(&Recorder::Note, std::string("message"));
  router_->mailbox().Post([&] { part.Soon(); });
  EXPECT_EQ(table_[ServiceId::kRouter].mailbox.Get(), 3);
  sim_.loop().Run();
  EXPECT_THAT(router_->words, ElementsAre("message", "part"));
  EXPECT_FALSE(host_.AnyHasMail());
}

TEST_F(ServiceTest, LongWorkLetsAWholeExchangeOfMessagesPass) {
  std::optional<Part> part;
  part.emplace(*router_, [&] {
    router_->Note(std::string(table_.RunningName()));
    if (router_->words.size() > 1) return;
    part->Later();
    router_->mailbox().Post([this] { router_->Send(&Recorder::Note, std::string("answer")); });
  });
  part->Later();
  part->Later();
  sim_.loop().Run();
  EXPECT_THAT(router_->words, ElementsAre("router", "answer", "router"));
}

TEST_F(ServiceTest, TimeGoesToWhoeverIsRunning) {
  router_->mailbox().Post([this] {
    sim_.Block(absl::Nanoseconds(5));
    {
      const Busy busy(host_, ServiceId::kHandlers);
      router_->Note(std::string(table_.RunningName()));
      sim_.Block(absl::Nanoseconds(70));
    }
    router_->Note(std::string(table_.RunningName()));
    sim_.Block(absl::Nanoseconds(1));
  });
  sim_.loop().Run();
  EXPECT_THAT(router_->words, ElementsAre("handlers", "router"));
  EXPECT_EQ(table_[ServiceId::kRouter].busy_ns.Get(), 6);
  EXPECT_EQ(table_[ServiceId::kHandlers].busy_ns.Get(), 70);
  EXPECT_EQ(table_.RunningName(), "");
}

TEST_F(ServiceTest, AMailboxOutlivesItsService) {
  std::optional<Spawned<Recorder>> broker(std::in_place, host_, ServiceId::kBroker);
  const Mailbox mailbox = (*broker)->mailbox();
  broker.reset();
  mailbox.Post([] { FAIL(); });
  sim_.loop().Run();
  EXPECT_FALSE(host_.AnyHasMail());
}

TEST_F(ServiceTest, WhoeverFindsNoRoomWaitsUntilThereIs) {
  Backpressure pressure(*router_);
  Part part(*router_, [this] { router_->Note("room"); });
  pressure.Add(100);
  EXPECT_TRUE(pressure.HasRoom(101, part));
  EXPECT_FALSE(pressure.HasRoom(50, part));
  pressure.Remove(50);
  part.Soon();
  sim_.loop().Run();
  EXPECT_TRUE(router_->words.empty());
  pressure.Remove(1);
  sim_.loop().Run();
  EXPECT_THAT(router_->words, ElementsAre("room"));
}

using ServiceDeathTest = ServiceTest;

TEST_F(ServiceDeathTest, AServiceThatThrowsEndsItsProcess) {
  router_->mailbox().Post([] { throw std::runtime_error("out of order"); });
  EXPECT_DEATH(sim_.loop().Run(), "a service has failed.*out of order");
}

}  // namespace
}  // namespace gyre
