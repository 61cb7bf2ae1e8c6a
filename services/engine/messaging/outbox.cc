#include "services/engine/messaging/outbox.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "kernel/timer.h"
#include "services/common/rare_path.h"
#include "services/protocol/placement.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

constexpr size_t kSentHerePerTurn = 8;
// So that to forget what has been delivered takes no flush ahead of whatever that sets in motion.
constexpr absl::Duration kForgetAfter = absl::Milliseconds(20);

size_t SizeOf(const std::string& message) {
  constexpr size_t kOverheadBytes = 1024;
  return kOverheadBytes + message.size();
}

internal::Request RequestFor(const std::string& encoded) {
  internal::OutboxMessage message;
  std::ignore = Decode(encoded, message);
  internal::Request request;
  if (message.has_notice()) {
    request.set_allocated_notice(message.release_notice());
    return request;
  }
  internal::Submission& submission = *request.mutable_submit();
  submission.set_allocated_job(message.release_job());
  submission.set_allocated_parent(message.release_parent());
  submission.mutable_callers()->Swap(message.mutable_callers());
  if (!message.failure().empty()) submission.set_failure(message.failure());
  internal::Token& token = *submission.mutable_token();
  token.set_from_outbox(true);
  token.set_sender(PartitionOf(message.id()) + 1);
  token.set_sequence(TickOf(message.id()));
  return request;
}

Request AsRouted(uint64_t number, internal::Request request) {
  if (!request.has_submit()) {
    const Partition partition = PartitionFor(request).value_or(0);
    return {number, partition, false, std::make_shared<RequestBody>(std::move(request))};
  }
  Submission submission = BatchOfOne(0, request);
  const Partition partition = PartitionFor(submission.jobs.front(), submission.token).value_or(0);
  return {number, partition, false, std::make_shared<RequestBody>(std::move(submission))};
}

}  // namespace

// One partition's messages.
class Outbox::Box {
 public:
  explicit Box(Outbox& outbox)
      : outbox_(outbox), resend_(outbox.context_.loop), forget_(outbox.context_.loop) {
    forget_.Unref();
    Connect();
  }
  ~Box() {
    from_here_->box = nullptr;
    for (const auto& [id, message] : messages_) outbox_.undelivered_.Remove(SizeOf(message));
  }

  void Add(uint64_t id, std::string message) {
    outbox_.undelivered_.Add(SizeOf(message));
    messages_.emplace(id, std::move(message));
  }

  bool HasDelivered(uint64_t tick) const {
    return messages_.empty() || TickOf(messages_.begin()->first) >= tick;
  }

  // Not at once, since its cause is in the middle of a change.
  void SendHereSoon() { here_sender_.Soon(); }

  void SendThrough(uint64_t durable) {
    durable_ = durable;
    for (auto message = messages_.upper_bound(sent_);
         job_here_ == 0 && message != messages_.end() && message->first <= durable_; ++message) {
      sent_ = message->first;
      requester_->Send(sent_, RequestFor(message->second));
    }
  }

 private:
  struct FromHere final : Replier {
    explicit FromHere(Box* box) : box(box) {}
    void Send(std::vector<Reply> replies) override {
      for (const Reply& reply : replies) {
        if (box != nullptr) box->OnReply(reply.head.number(), reply.head);
      }
    }
    bool connected() const override { return box != nullptr; }

    Box* box;
  };

  void Connect() {
    sent_ = 0;
    Context& context = outbox_.context_;
    requester_.emplace(context.engine, context.router,
                       [this](const Answer& answer) { OnReply(answer.tag, answer.head()); });
  }

  // It is the router that keeps jobs in order. So one goes this way only if there is none before
  // it, and those after it wait for its answer.
  void SendHere() {
    for (size_t count = 0; count < kSentHerePerTurn && !resend_.active(); ++count) {
      const auto message = messages_.upper_bound(sent_);
      if (message == messages_.end()) return;
      const uint64_t id = message->first;
      internal::Request request = RequestFor(message->second);
      const bool is_job = request.has_submit();
      if (is_job && message != messages_.begin()) return;
      if (!outbox_.handle_here_(AsRouted(id, std::move(request)), {from_here_, id})) return;
      sent_ = id;
      if (is_job) job_here_ = id;
    }
  }

  // Its target refuses no job. It may have moved, or be unable to read what a notice needs.
  void OnReply(uint64_t id, const internal::Reply& reply) {
    const bool held_others = id == job_here_ && id != 0;
    if (held_others) job_here_ = 0;
    if (reply.retry() || reply.report().code() != 0) {
      Reached<"an outbox sends a message again">();
      // Or a later job would overtake it.
      if (held_others) sent_ = UINT64_MAX;
      return resend_.Start(Requester::kAskAgainAfter, [this] {
        Connect();
        SendThrough(durable_);
      });
    }
    const auto message = messages_.extract(id);
    if (!message.empty()) {
      outbox_.undelivered_.Remove(SizeOf(message.mapped()));
      delivered_.push_back(id);
      if (!forget_.active()) forget_.Start(kForgetAfter, [this] { Forget(); });
    }
    if (held_others) SendThrough(durable_);
  }

  void Forget() {
    internal::OutboxMessage gone;
    for (const uint64_t id : std::exchange(delivered_, {})) {
      gone.set_id(id);
      outbox_.context_.committer.Open().AddOutboxMessage(gone.SerializeAsString());
    }
  }

  Outbox& outbox_;
  // Encoded, since decoded metadata can take many times its size.
  std::map<uint64_t, std::string> messages_;
  uint64_t durable_ = 0;
  uint64_t sent_ = 0;
  uint64_t job_here_ = 0;  // That was sent here, and has not been answered.
  std::vector<uint64_t> delivered_;
  std::optional<Requester> requester_;
  const std::shared_ptr<FromHere> from_here_ = std::make_shared<FromHere>(this);
  Timer resend_;
  Timer forget_;
  Part here_sender_{outbox_.context_.engine, [this] { SendHere(); }};
};

Outbox::Outbox(Context& context, HandleHere handle_here)
    : context_(context), handle_here_(std::move(handle_here)) {}
Outbox::~Outbox() = default;

Outbox::Box& Outbox::BoxOf(Partition partition) {
  if (boxes_[partition] == nullptr) boxes_[partition] = std::make_unique<Box>(*this);
  return *boxes_[partition];
}

void Outbox::Post(Partition from, v1::JobSpec job, std::string failure) {
  internal::OutboxMessage message;
  *message.mutable_job() = std::move(job);
  if (!failure.empty()) message.set_failure(std::move(failure));
  Post(from, std::move(message));
}

void Outbox::Post(Partition from, internal::Notice notice) {
  internal::OutboxMessage message;
  *message.mutable_notice() = std::move(notice);
  Post(from, std::move(message));
}

void Outbox::Post(Partition from, const internal::EntryAddress& to, internal::Notice::News news) {
  internal::Notice notice;
  notice.set_to(to.job());
  *notice.mutable_entry() = to;
  *notice.mutable_news() = std::move(news);
  Post(from, std::move(notice));
}

void Outbox::Post(Partition from, internal::OutboxMessage message) {
  // From now, and not from whenever it is delivered.
  if (const uint64_t delay_us = MicrosOf(message.job().delay()); delay_us > 0) {
    SetTime(*message.mutable_job()->mutable_at(), context_.NowUs() + delay_us);
  }
  message.set_id(MakeJobId(context_.NextTick(), from));
  std::string encoded = message.SerializeAsString();
  context_.committer.Open().AddOutboxMessage(encoded);
  context_.committer.WhenDurable([this, id = message.id()] {
    if (Box* box = boxes_[PartitionOf(id)].get()) box->SendThrough(id);
  });
  BoxOf(from).Add(message.id(), std::move(encoded));
  BoxOf(from).SendHereSoon();
}

bool Outbox::HasDelivered(Partition from, uint64_t tick) const {
  return boxes_[from] == nullptr || boxes_[from]->HasDelivered(tick);
}

void Outbox::Adopt(Partition partition, std::vector<internal::OutboxMessage> outbox_messages) {
  if (outbox_messages.empty()) return;
  Reached<"an outbox is taken over with messages in it">();
  const uint64_t last = outbox_messages.back().id();
  for (const internal::OutboxMessage& message : outbox_messages) {
    BoxOf(partition).Add(message.id(), message.SerializeAsString());
  }
  BoxOf(partition).SendThrough(last);
}

void Outbox::Drop(Partition partition) { boxes_[partition].reset(); }

}  // namespace gyre
