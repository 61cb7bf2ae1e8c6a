#include "tests/simulation/kernel.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "services/protocol/batches.h"
#include "tests/simulation/history.h"
#include "tests/simulation/workflow.h"

namespace gyre::simulation {
namespace {

// So late that the store, which goes by the real clock, expires nothing.
constexpr absl::Time kYear2100 = absl::FromUnixSeconds(4'102'444'800);

constexpr absl::Duration kIsolation = absl::Milliseconds(50);

class WorldPort final : public Port {
 public:
  WorldPort(World& world, int64_t uptime_ns) : world_(world), uptime_ns_(uptime_ns) {}
  int64_t NowNs() override { return world_.now_ns() + uptime_ns_; }
  int64_t CoarseNowNs() override { return NowNs(); }
  absl::Status Add(int, uint32_t, uint64_t) override { Violation("a descriptor was watched"); }
  absl::Status Modify(int, uint32_t, uint64_t) override { Violation("a descriptor was watched"); }
  void Remove(int) override {}
  size_t Wait(int64_t, std::span<epoll_event>) override { return 0; }
  void Wake() override {}

 private:
  World& world_;
  const int64_t uptime_ns_;
};

// Through its encoding, as between processes.
template <typename Message>
std::vector<Message> Carry(const std::vector<Message>& batch) {
  std::string encoded;
  for (const Message& message : batch) AppendTo(encoded, message);
  std::vector<Message> carried;
  if (!DecodeBatch(encoded, carried)) Violation("a batch is malformed");
  return carried;
}

}  // namespace

// Like a TCP connection. Once it is cut, what is sent is lost, what was on its way arrives, and
// each end finds out in its own time. So a request may arrive after its own repetition.
class Kernel::Link final : public Replier, public std::enable_shared_from_this<Link> {
 public:
  // `owner` is null if it has died.
  Link(Kernel& asker, uint64_t owner_id, Kernel* owner)
      : world_(asker.world_),
        asker_(asker),
        owner_id_(owner_id),
        owner_(owner),
        asker_inbox_(asker.inbox()),
        owner_inbox_(owner != nullptr ? owner->inbox() : nullptr) {}

  void Send(const std::vector<Request>& requests) {
    if (cut_) return;
    Post(world_, forth_, owner_inbox_, [self = shared_from_this(), batch = Carry(requests)] {
      self->owner_->engine_->Send(&Engine::Handle, batch, std::shared_ptr<Replier>(self));
    });
  }

  void Send(std::vector<Reply> replies) override {
    if (cut_) return;
    Post(world_, back_, asker_inbox_, [self = shared_from_this(), batch = Carry(replies)] {
      if (self->IsCurrent()) self->asker_.router_->OnReplies(batch);
    });
  }

  bool connected() const override { return connected_; }

  void Cut() {
    if (std::exchange(cut_, true)) return;
    world_.After(world_.Below(20 * kMs), [self = shared_from_this()] {
      self->asker_inbox_->Post([self] {
        if (self->IsCurrent()) self->asker_.Lose(self->owner_id_);
      });
    });
    if (owner_ == nullptr) return;
    Post(world_, forth_, owner_inbox_, [self = shared_from_this()] {
      self->connected_ = false;
      self->owner_->engine_->Send(&Engine::OnDisconnected);
    });
  }

 private:
  bool IsCurrent() const {
    const auto link = asker_.outgoing_.find(owner_id_);
    return link != asker_.outgoing_.end() && link->second.get() == this;
  }

  World& world_;
  // Each is used only on its own loop, and so only while it lives.
  Kernel& asker_;
  const uint64_t owner_id_;
  Kernel* const owner_;
  const std::shared_ptr<Inbox> asker_inbox_;
  const std::shared_ptr<Inbox> owner_inbox_;
  Pipe forth_;
  Pipe back_;
  bool cut_ = false;
  bool connected_ = true;
};

Kernel::Kernel(Disk& disk, const Kernels& others, uint64_t id, std::vector<Handler> handlers,
               bool expiry)
    : world_(disk.world),
      others_(others),
      id_(id),
      loop_(std::make_unique<WorldPort>(world_, uptime_ns_), {}),
      router_(host_, static_cast<Transport&>(*this), /*sender=*/id << 32),
      broker_(host_, *router_, kinds_,
              WorkerTerms{
                  .incarnation = id, .timeout = absl::Milliseconds(100), .isolation = kIsolation}),
      engine_(host_, id,
              Surroundings{*router_, *stats_, kinds_, SettingsForEngine(expiry),
                           [this] { return WallClock(); }},
              OpenStore(disk), std::move(handlers), [](uint64_t) {}) {
  anchor_.Start(absl::Hours(24), [] {});
}

Kernel::~Kernel() {
  for (const auto& [other, link] : outgoing_) link->Cut();
  for (const std::shared_ptr<Link>& link : incoming_) link->Cut();
}

StoreAccess Kernel::OpenStore(Disk& disk) {
  const auto on_failure = [this](const absl::Status& error) {
    if (!absl::IsUnavailable(error)) Violation(error.ToString());
    Trace(absl::StrCat("kernel ", id_, " fails: ", error.message()));
    failed = true;
  };
  return {disk.Open(id_),
          on_failure,
          {.checkpoint_every = absl::Milliseconds(20 + world_.Below(200)),
           .lease_until_ns = &lease_until_ns,
           .executor = [this](const char* name, Callback work) {
             Post(world_, threads_[name], inbox(), std::move(work));
           }}};
}

Settings Kernel::SettingsForEngine(bool expiry) {
  const Policy policy{.max_attempts = kUnlimitedAttempts,
                      .backoff = absl::Milliseconds(2),
                      .max_backoff = absl::Milliseconds(10)};
  // With no cache, every job goes to the disk and comes back.
  return {.limits = {.max_backlog = kMaxBacklog},
          .policies = {{"work", policy},
                       {"relay", policy},
                       {kWorkflowKind, policy},
                       {kTallyKind, policy},
                       {kWorkersKind, policy},
                       {kHandlersKind, policy},
                       {kTenantKinds[0], policy},
                       {kTenantKinds[1], policy}},
          .keep_failed = expiry ? absl::Milliseconds(50) : absl::Hours(24),
          .lease_grace = absl::Milliseconds(50),
          .stop_grace = absl::Milliseconds(200),
          .isolation = kIsolation,
          .cache_bytes = world_.OneIn(2) ? 0 : size_t{1} << 20};
}

void Kernel::Post(World& world, Pipe& pipe, const std::shared_ptr<Inbox>& inbox, Callback work) {
  pipe.Send(world, [inbox, work = std::move(work)]() mutable { inbox->Post(std::move(work)); });
}

absl::Time Kernel::WallClock() const {
  return kYear2100 + absl::Nanoseconds(world_.now_ns()) + clock_offset;
}

void Kernel::Turn() {
  for (int i = 0; i < 2 && !failed && world_.now_ns() >= paused_until_ns; ++i) {
    loop_.Run(RunMode::kNoWait);
  }
}

void Kernel::SendPlan(const internal::Plan& plan) {
  Post(world_, plans_, inbox(), [this, plan] {
    absl::flat_hash_set<uint64_t> members;
    absl::flat_hash_set<uint64_t> blocked;
    for (const internal::Member& member : plan.members()) {
      members.insert(member.incarnation());
      if (member.blocked()) blocked.insert(member.incarnation());
    }
    for (const uint64_t other : plan.dead()) {
      if (outgoing_.contains(other)) Lose(other);
    }
    std::array<uint64_t, kPartitionCount> owners{};
    std::ranges::copy(plan.owners(), owners.begin());
    router_->SetOwners(owners, /*stopping=*/false);
    router_->SetMembers(std::move(members), std::move(blocked));
    engine_->Send(&Engine::SetPlan, std::make_shared<const internal::Plan>(plan));
  });
}

void Kernel::CutLink() {
  if (outgoing_.empty()) return;
  std::next(outgoing_.begin(), world_.Below(std::ssize(outgoing_)))->second->Cut();
}

void Kernel::Send(uint64_t incarnation, std::vector<Request> requests) {
  std::shared_ptr<Link>& link = outgoing_[incarnation];
  if (link == nullptr) {
    Kernel* const owner = others_.contains(incarnation) ? others_.at(incarnation).get() : nullptr;
    link = std::make_shared<Link>(*this, incarnation, owner);
    owner != nullptr ? owner->incoming_.push_back(link) : link->Cut();
  }
  link->Send(requests);
}

void Kernel::Lose(uint64_t incarnation) {
  outgoing_.extract(incarnation).mapped()->Cut();
  router_->OnLost(incarnation);
}

}  // namespace gyre::simulation
