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
#include "services/common/node.h"
#include "services/protocol/batches.h"
#include "services/protocol/channel.h"

namespace gyre {
namespace {

constexpr size_t kFrameBytes = size_t{4} << 20;
// Of the replies that other routers have not read, over all links.
constexpr size_t kMaxUnreadBytes = size_t{128} << 20;
// Room for every kernel of a large cluster to dial at once.
constexpr size_t kMaxHandshakes = 512;

// An abstract socket has no permissions of its own.
bool IsSameUser(const Stream& stream) {
  const absl::StatusOr<ucred> peer = stream.PeerCredentials();
  return peer.ok() && peer->uid == geteuid();
}

// Encodes a batch, and gives it to `send` in frames. It stops if that returns false.
template <typename Message>
bool SendInFrames(const std::vector<Message>& batch, absl::FunctionRef<bool(std::string&)> send) {
  // It keeps its memory from batch to batch.
  thread_local std::string frame;
  bool sent = true;
  for (size_t i = 0; sent && i < batch.size(); ++i) {
    AppendTo(frame, batch[i]);
    if (frame.size() < kFrameBytes && i + 1 < batch.size()) continue;
    sent = send(frame);
    frame.clear();
  }
  if (frame.capacity() > kFrameBytes) frame.shrink_to_fit();
  return sent;
}

}  // namespace

class Peers::LocalReplier final : public Replier {
 public:
  explicit LocalReplier(Router& router) : router_(router) {}
  void Send(std::vector<Reply> replies) override {
    router_.Send(&Router::OnReplies, std::move(replies));
  }
  bool connected() const override { return true; }

 private:
  Router& router_;
};

// This router's link to another kernel's engine. Losing it destroys it.
class Peers::Outgoing final {
 public:
  Outgoing(Peers& peers, uint64_t incarnation, const Address& address)
      : peers_(peers),
        incarnation_(incarnation),
        loss_(peers.router(), [&peers, incarnation] { peers.Lose(incarnation); }) {
    dialling_ = Then(peers.loop_, peers.Dial(address, incarnation), [this](auto stream) {
      if (!stream.ok()) return Lose();
      channel_.emplace(*std::move(stream));
      channel_->StartEncoded([this](std::string_view frame) { return Take(frame); },
                             [this](const absl::Status&) { Lose(); });
      Send(std::exchange(unsent_, {}));
    });
  }

  void Send(std::vector<Request> requests) {
    if (broken_) return;
    if (!channel_.has_value()) {
      unsent_.insert(unsent_.end(), requests.begin(), requests.end());
      return;
    }
    broken_ = !SendInFrames(
        requests, [this](std::string& frame) { return channel_->SendEncoded(frame).ok(); });
    if (broken_) loss_.Soon();
  }

 private:
  bool Take(std::string_view frame) {
    const Busy busy(peers_.host_, ServiceId::kRouter);
    std::vector<Reply> replies;
    if (!DecodeBatch(frame, replies)) return false;
    peers_.router_->OnReplies(std::move(replies));
    return true;
  }

  void Lose() { peers_.Lose(incarnation_); }

  Peers& peers_;
  const uint64_t incarnation_;
  std::optional<Channel> channel_;
  std::vector<Request> unsent_;  // While it dials.
  bool broken_ = false;
  Part loss_;
  Task<> dialling_;
};

// Another router's link to this kernel's engine, which may hold on to it after it has ended.
class Peers::Incoming final : public Replier, public std::enable_shared_from_this<Incoming> {
 public:
  Incoming(Peers& peers, std::unique_ptr<Stream> stream, uint32_t node)
      : peers_(peers), node_(node), channel_(std::in_place, std::move(stream)) {
    channel_->StartEncoded([this](std::string_view frame) { return Take(frame); },
                           [this](const absl::Status&) { End(); });
  }

  // The node at the other end, if that is another; otherwise 0.
  uint32_t node() const { return node_; }

  // A router that has stopped reading loses the link, and asks again when it wakes.
  void Send(std::vector<Reply> replies) override {
    if (!connected()) return;
    const Busy busy(peers_.host_, ServiceId::kRouter);
    SendInFrames(replies, [this](std::string& frame) {
      if (channel_->stream().queued_bytes() == 0) largest_frame_bytes_ = 0;
      largest_frame_bytes_ = std::max(largest_frame_bytes_, frame.size());
      if (!channel_->SendEncoded(frame).ok()) {
        End();
      } else if (unread_bytes() > 0) {
        peers_.LimitUnread();
      }
      return connected();
    });
  }

  bool connected() const override { return channel_.has_value(); }

  // Leaves out its largest frame, so that a reply of any size gets through.
  size_t unread_bytes() {
    const size_t queued = channel_->stream().queued_bytes();
    return queued - std::min(queued, largest_frame_bytes_);
  }

  void Disconnect() { channel_.reset(); }

  void End() {
    const std::shared_ptr<Incoming> self = shared_from_this();
    Disconnect();
    peers_.incoming_.erase(self);
    peers_.on_disconnected_();
  }

 private:
  bool Take(std::string_view frame) {
    const Busy busy(peers_.host_, ServiceId::kRouter);
    std::vector<Request> requests;
    if (!DecodeBatch(frame, requests)) return false;
    peers_.handler_(std::move(requests), shared_from_this());
    return true;
  }

  Peers& peers_;
  const uint32_t node_;
  std::optional<Channel> channel_;
  size_t largest_frame_bytes_ = 0;  // Since nothing was last queued.
};

Peers::Peers(const ServiceHost& host, uint64_t incarnation)
    : host_(host),
      loop_(host.loop),
      incarnation_(incarnation),
      router_(host, static_cast<Transport&>(*this)),
      local_(std::make_shared<LocalReplier>(*router_)),
      listener_(loop_),
      node_links_(loop_),
      handshakes_(loop_) {}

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
  node_links_.SetIdentity(NodeOf(plan.next_incarnation()), plan.cluster_key());
  addresses_.clear();
  absl::flat_hash_set<uint32_t> listed;
  absl::flat_hash_set<uint64_t> blocked;
  for (const internal::Member& member : plan.members()) {
    listed.insert(NodeOf(member.incarnation()));
    if (member.blocked()) blocked.insert(member.incarnation());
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
  router_->SetOwners(owners, plan.stopping());

  absl::flat_hash_set<uint64_t> members;
  for (const auto& [incarnation, address] : addresses_) members.insert(incarnation);
  router_->SetMembers(std::move(members), std::move(blocked));
}

void Peers::Send(uint64_t incarnation, std::vector<Request> requests) {
  if (incarnation == incarnation_) return handler_(std::move(requests), local_);
  std::unique_ptr<Outgoing>& link = outgoing_[incarnation];
  if (link == nullptr) {
    // A kernel that has left the plan has no address, and fails to connect like any other that is
    // gone.
    const auto known = addresses_.find(incarnation);
    const Address address =
        Address::Parse(known != addresses_.end() ? known->second : "").value_or(Address());
    link = std::make_unique<Outgoing>(*this, incarnation, address);
  }
  link->Send(std::move(requests));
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
  router_->OnLost(incarnation);
}

}  // namespace gyre
