#include "services/protocol/channel.h"

#include <memory>
#include <vector>

#include "google/protobuf/wrappers.pb.h"
#include "gtest/gtest.h"
#include "kernel/testing.h"

namespace gyre {
namespace {

using google::protobuf::BytesValue;

class ChannelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    auto [first, second] = MakeSocketPair().value();
    ASSERT_TRUE(sender_.stream().Open(std::move(first)).ok());
    ASSERT_TRUE(receiver_->stream().Open(std::move(second)).ok());
  }

  void Send(const std::string& text, Fd fd = Fd()) {
    BytesValue message;
    message.set_value(text);
    ASSERT_EQ(sender_.Send(message, std::move(fd)), absl::OkStatus());
  }

  // Ends the sender's side, and runs until the receiver has no more to do.
  void Receive(Callback after_each = [] {}) {
    receiver_->Start<BytesValue>(
        [&](const BytesValue& message) {
          heard_.push_back(message.value());
          after_each();
        },
        [this](const absl::Status& status) { ends_.push_back(status.code()); });
    sender_.stream().Shutdown();
    sim_.loop().Run();
  }

  SimulatedLoop sim_;
  Channel sender_{sim_.loop()};
  std::unique_ptr<Channel> receiver_ = std::make_unique<Channel>(sim_.loop());
  std::vector<std::string> heard_;
  std::vector<absl::StatusCode> ends_;
};

TEST_F(ChannelTest, DeliversMessagesOfAnySizeInOrderAndThenEndsOnce) {
  const std::string large(Stream::kDefaultWriteLimit + 1, 'x');
  const std::vector<std::string> messages = {"first", "", large, large, "last"};
  for (const std::string& message : messages) Send(message);
  Receive();
  EXPECT_TRUE(heard_ == messages);
  EXPECT_EQ(ends_, std::vector{absl::StatusCode::kUnavailable});
}

TEST_F(ChannelTest, ADescriptorIsThereWhenItsMessageIs) {
  auto [read_end, write_end] = MakePipe().value();
  Send(std::string(1 << 20, 'x'));
  Send("pipe", std::move(write_end));
  Receive([&] {
    if (heard_.back() != "pipe") return;
    EXPECT_EQ(write(receiver_->stream().TakeReceivedFd().get(), "!", 1), 1);
  });
  char byte = 0;
  EXPECT_EQ(read(read_end.get(), &byte, 1), 1);
}

TEST_F(ChannelTest, AMalformedMessageEndsIt) {
  ASSERT_TRUE(sender_.stream().Write(std::string("\1\0\0\0\xff", 5)).ok());
  Send("never");
  Receive();
  EXPECT_TRUE(heard_.empty());
  EXPECT_EQ(ends_, std::vector{absl::StatusCode::kDataLoss});
}

TEST_F(ChannelTest, AnOversizedLengthEndsIt) {
  ASSERT_TRUE(sender_.stream().Write("\xff\xff\xff\xff").ok());
  Receive();
  EXPECT_EQ(ends_, std::vector{absl::StatusCode::kDataLoss});
}

TEST_F(ChannelTest, ACallbackMayDestroyIt) {
  Send("one");
  Send("two");
  Receive([&] { receiver_.reset(); });
  EXPECT_EQ(heard_.size(), 1);
  EXPECT_TRUE(ends_.empty());
}

TEST_F(ChannelTest, ACallbackMayCloseIt) {
  Send("one");
  Send("two");
  Receive([&] { receiver_->stream().Close(); });
  EXPECT_EQ(heard_.size(), 1);
  EXPECT_TRUE(ends_.empty());
}

}  // namespace
}  // namespace gyre
