#include "services/routing/node_links.h"

#include "gtest/gtest.h"
#include "kernel/combinators.h"
#include "kernel/io/listener.h"
#include "services/routing/preamble.h"

namespace gyre {
namespace {

constexpr uint32_t kDialler = 0x7fffffff;
constexpr uint64_t kAnswerer = 0x1234567800000002;

Task<absl::StatusOr<NodeLinks::Accepted>> Answer(Listener& listener, NodeLinks& links) {
  absl::StatusOr<Fd> socket = co_await listener.Accept();
  const absl::StatusOr<uint64_t> wanted = co_await TakePreamble(socket.value().get());
  EXPECT_EQ(wanted.value(), kAnswerer);
  co_return co_await links.Accept(*std::move(socket));
}

// Gives what the answerer hears, and checks that both ends agree on whether there is a link.
Task<std::string> Greet(const char* dialler_key, const char* answerer_key) {
  Loop& loop = co_await CurrentLoop();
  NodeLinks dialler(loop);
  NodeLinks answerer(loop);
  dialler.SetIdentity(kDialler, dialler_key);
  answerer.SetIdentity(kAnswerer >> 32, answerer_key);
  Listener listener(loop);
  EXPECT_TRUE(listener.Listen(Address::Parse("127.0.0.1:0").value()).ok());
  auto ends =
      co_await AllOf(dialler.Dial(listener.address(), kAnswerer), Answer(listener, answerer));
  auto& [out, in] = ends;
  EXPECT_EQ(out.ok(), in.ok()) << out.status() << in.status();
  if (!out.ok() || !in.ok()) co_return "";
  EXPECT_EQ(in->node, kDialler);
  EXPECT_TRUE((*out)->Write("hello").ok());
  co_return (co_await in->stream->Read()).value();
}

std::string Heard(const char* dialler_key, const char* answerer_key) {
  const std::unique_ptr<Loop> loop = Loop::Create().value();
  Task<std::string> greeting = Greet(dialler_key, answerer_key);
  greeting.Start(*loop);
  loop->Run();
  return greeting.TakeResult();
}

TEST(NodeLinks, KernelsWithOneKeyTalk) { EXPECT_EQ(Heard("the key", "the key"), "hello"); }

TEST(NodeLinks, AKernelOfAnotherClusterIsRefused) { EXPECT_EQ(Heard("one key", "another"), ""); }

TEST(NodeLinks, AKernelWithoutAKeyTakesNoLink) { EXPECT_EQ(Heard("the key", ""), ""); }

}  // namespace
}  // namespace gyre
