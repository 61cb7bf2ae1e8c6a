#include "services/routing/peers.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "kernel/io/then.h"
#include "services/common/log.h"
#include "services/protocol/channel.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::Reply;
using internal::ReplyBatch;
using internal::RequestBatch;

constexpr size_t kReplyBatchBytes = size_t{4} << 20;
// Of the replies that other routers have not read, over all links.
constexpr size_t kMaxUnreadBytes = size_t{128} << 20;
// Room for every kernel of a large cluster to dial at once.
constexpr size_t kMaxHandshakes = 512;

// An abstract socket has no permissions of its own.
bool IsSameUser(const Stream& stream) {
  const absl::StatusOr<ucred> peer = stream.PeerCredentials();
  return peer.ok() && peer->uid == geteuid();
}

// Calls `take` with each element of an encoded batch. Either returns false at what is malformed.
template <typename Take>
bool ForEachIn(std::string_view batch, Take take) {
  Fields elements(batch);
  while (elements.Next()) {
    if (!take(elements.bytes())) return false;
  }
  return elements.ok();
}

bool Deliver(Router& router, std::string_view encoded) {
  Reply reply;
  if (!Decode(encoded, reply)) return false;
  router.OnReply(std::move(reply));
  return true;
}

}  // namespace

class Peers::LocalReplier final : public Replier {
 public:
  explicit LocalReplier(Router& router) : router_(router) {}
  void Send(std::string_view reply) override { Deliver(router_, reply); }
  bool connected() const override { return true; }

 private:
  Router& router_;
};

// This router's link to another kernel's engine. Losing it destroys it.
class Peers::Outgoing final : private Runnable {
 public:
  Outgoing(Peers& peers, uint64_t incarnation, const Address& address)
      : peers_(peers), incarnation_(incarnation) {
    dialling_ = Then(peers.loop_, peers.Dial(address, incarnation), [this](auto stream) {
      if (!stream.ok()) return peers_.Lose(incarnation_);
      channel_.emplace(*std::move(stream));
      channel_->StartEncoded(
          [&router = peers_.router_](std::string_view batch) {
            return ForEachIn(batch, [&](std::string_view reply) { return Deliver(router, reply); });
          },
          [this](const absl::Status&) { peers_.Lose(incarnation_); });
      Run();
    });
  }

  void Send(std::string_view request) {
    AppendField(batch_, RequestBatch::kRequestsFieldNumber, request);
    if (channel_.has_value()) peers_.loop_.NextTick(*this);
  }

 private:
  void Run() override {
    if (!channel_->SendEncoded(std::exchange(batch_, {})).ok()) peers_.Lose(incarnation_);
  }

  Peers& peers_;
  const uint64_t incarnation_;
  std::optional<Channel> channel_;
  std::string batch_;  // An encoded RequestBatch.
  Task<> dialling_;
};

// Another router's link to this kernel's engine, which may hold on to it after it has ended.
class Peers::Incoming final : public Replier,
                              public std::enable_shared_from_this<Incoming>,
                              private Runnable {
 public:
  Incoming(Peers& peers, std::unique_ptr<Stream> stream, uint32_t node)
      : peers_(peers), node_(node), channel_(std::in_place, std::move(stream)) {
    channel_->StartEncoded(
        [this](std::string_view batch) {
          const std::shared_ptr<Replier> self = shared_from_this();
          return ForEachIn(batch, [&](auto request) { return peers_.handler_(request, self); });
        },
        [this](const absl::Status&) { End(); });
  }

  // The node at the other end, if that is another; otherwise 0.
  uint32_t node() const { return node_; }

  void Send(std::string_view reply) override {
    if (!connected()) return;
    AppendField(batch_, ReplyBatch::kRepliesFieldNumber, reply);
    if (batch_.size() >= kReplyBatchBytes) return Run();
    peers_.loop_.NextTick(*this);
  }

  bool connected() const override { return channel_.has_value(); }

  // Leaves out its largest batch, so that a reply of any size gets through.
  size_t unread_bytes() {
    const size_t queued = channel_->stream().queued_bytes();
    return queued - std::min(queued, largest_batch_bytes_);
  }

  void Disconnect() {
    channel_.reset();
    Dequeue();
  }

  void End() {
    const std::shared_ptr<Incoming> self = shared_from_this();
    Disconnect();
    peers_.incoming_.erase(self);
    peers_.on_disconnected_();
  }

 private:
  // A router that has stopped reading loses the link, and asks again when it wakes.
  void Run() override {
    if (channel_->stream().queued_bytes() == 0) largest_batch_bytes_ = 0;
    largest_batch_bytes_ = std::max(largest_batch_bytes_, batch_.size());
    if (!channel_->SendEncoded(std::exchange(batch_, {})).ok()) return End();
    if (unread_bytes() > 0) peers_.LimitUnread();
  }

  Peers& peers_;
  const uint32_t node_;
  std::optional<Channel> channel_;
  std::string batch_;               // An encoded ReplyBatch.
  size_t largest_batch_bytes_ = 0;  // Since nothing was last queued.
};

Peers::Peers(Loop& loop, uint64_t incarnation)
    : loop_(loop),
      incarnation_(incarnation),
      router_(loop, *this),
      local_(std::make_shared<LocalReplier>(router_)),
      listener_(loop),
      node_links_(loop),
      handshakes_(loop) {}

Peers::~Peers() {
  for (const std::shared_ptr<Incoming>& link : incoming_) link->Disconnect();
}

absl::StatusOr<std::string> Peers::Listen(RequestHandler handler, Callback on_disconnected) {
  handler_ = std::move(handler);
  on_disconnected_ = std::move(on_disconnected);
  // Random, so that no other process can take the name first.
  const absl::StatusOr<Address> address = Address::Unix(
      absl::StrFormat("@gyre-%016x-%016x", incarnation_, absl::Uniform<uint64_t>(absl::BitGen())));
  absl::Status status = address.ok() ? listener_.Listen(*address) : address.status();
  if (!status.ok()) return status;
  status = listener_.Start([this](absl::StatusOr<Fd> connection) {
    if (connection.ok()) return AcceptLocal(*std::move(connection));
    LogWarning("cannot accept another kernel's connection",
               {{"error", std::string(connection.status().message())}});
  });
  if (!status.ok()) return status;
  return address->ToString();
}

Task<absl::StatusOr<std::unique_ptr<Stream>>> Peers::Dial(Address address, uint64_t incarnation) {
  if (address.family() != AF_UNIX) co_return co_await node_links_.Dial(address, incarnation);
  auto stream = std::make_unique<Stream>(loop_);
  const absl::Status connected = co_await stream->Connect(address);
  if (!connected.ok()) co_return connected;
  if (!IsSameUser(*stream)) co_return absl::PermissionDeniedError("another user has the address");
  co_return stream;
}

void Peers::AcceptLocal(Fd connection) {
  auto stream = std::make_unique<Stream>(loop_);
  if (stream->Open(std::move(connection)).ok() && IsSameUser(*stream)) Serve(std::move(stream), 0);
}

void Peers::AcceptLink(Fd socket) {
  if (handshakes_.size() < kMaxHandshakes) handshakes_.Start(Authenticate(std::move(socket)));
}

Task<> Peers::Authenticate(Fd socket) {
  absl::StatusOr<NodeLinks::Accepted> link = co_await node_links_.Accept(std::move(socket));
  if (link.ok()) Serve(std::move(link->stream), link->node);
}

void Peers::Serve(std::unique_ptr<Stream> stream, uint32_t node) {
  incoming_.insert(std::make_shared<Incoming>(*this, std::move(stream), node));
}

void Peers::SetPlan(const internal::Plan& plan) {
  node_links_.SetIdentity(plan.next_incarnation() >> 32, plan.cluster_key());
  addresses_.clear();
  absl::flat_hash_set<uint32_t> listed;
  for (const internal::Member& member : plan.members()) {
    listed.insert(member.incarnation() >> 32);
    if (!member.address().empty()) addresses_[member.incarnation()] = member.address();
  }
  std::vector<uint64_t> gone;
  for (const auto& [incarnation, link] : outgoing_) {
    if (!addresses_.contains(incarnation)) gone.push_back(incarnation);
  }
  for (const uint64_t incarnation : gone) Lose(incarnation);
  // A node that is paused or cut off never hangs up.
  for (const std::shared_ptr<Incoming>& link : std::vector(incoming_.begin(), incoming_.end())) {
    if (link->node() != 0 && !listed.contains(link->node())) link->End();
  }

  std::array<uint64_t, kPartitionCount> owners{};
  for (int i = 0; i < std::min<int>(plan.owners_size(), kPartitionCount); ++i) {
    if (addresses_.contains(plan.owners(i))) owners[i] = plan.owners(i);
  }
  router_.SetOwners(owners, plan.stopping());

  absl::flat_hash_set<uint64_t> members;
  for (const auto& [incarnation, address] : addresses_) members.insert(incarnation);
  router_.SetMembers(std::move(members));
}

void Peers::Send(uint64_t incarnation, std::string_view request) {
  if (incarnation == incarnation_) {
    handler_(request, local_);
    return;
  }
  std::unique_ptr<Outgoing>& link = outgoing_[incarnation];
  if (link == nullptr) {
    // An address that does not parse fails to connect, like any other that leads nowhere.
    link = std::make_unique<Outgoing>(*this, incarnation,
                                      Address::Parse(addresses_[incarnation]).value_or(Address()));
  }
  link->Send(request);
}

void Peers::LimitUnread() {
  size_t total = 0;
  Incoming* slowest = nullptr;
  for (const std::shared_ptr<Incoming>& link : incoming_) {
    total += link->unread_bytes();
    if (slowest == nullptr || link->unread_bytes() > slowest->unread_bytes()) slowest = link.get();
  }
  if (total <= kMaxUnreadBytes) return;
  LogWarning("a process that does not read its replies has lost its link to this kernel",
             {{"unread_bytes", slowest->unread_bytes()}});
  slowest->End();
}

void Peers::Lose(uint64_t incarnation) {
  outgoing_.erase(incarnation);
  router_.OnLost(incarnation);
}

}  // namespace gyre
