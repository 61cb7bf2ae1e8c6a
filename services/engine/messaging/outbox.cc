#include "services/engine/messaging/outbox.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "kernel/timer.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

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

}  // namespace

// One partition's messages.
class Outbox::Box {
 public:
  explicit Box(Outbox& outbox) : outbox_(outbox), resend_(outbox.context_.loop) { Connect(); }
  ~Box() {
    for (const auto& [id, message] : messages_) outbox_.undelivered_.Remove(SizeOf(message));
  }

  void Add(uint64_t id, std::string message) {
    outbox_.undelivered_.Add(SizeOf(message));
    messages_.emplace(id, std::move(message));
  }

  bool HasDelivered(uint64_t tick) const {
    return messages_.empty() || TickOf(messages_.begin()->first) >= tick;
  }

  void SendThrough(uint64_t durable) {
    durable_ = durable;
    for (auto message = messages_.upper_bound(sent_);
         message != messages_.end() && message->first <= durable_; ++message) {
      sent_ = message->first;
      requester_->Send(sent_, RequestFor(message->second));
    }
  }

 private:
  void Connect() {
    sent_ = 0;
    Context& context = outbox_.context_;
    requester_.emplace(context.engine, context.router, [this](const Answer& answer) {
      if (!answer.aborted && answer.head().report().code() == 0) return OnDelivered(answer.tag);
      resend_.Start(Requester::kAskAgainAfter, [this] {
        Connect();
        SendThrough(durable_);
      });
    });
  }

  // Its target refuses no job, and a notice only if it cannot read its store.
  void OnDelivered(uint64_t id) {
    const auto message = messages_.extract(id);
    if (message.empty()) return;
    outbox_.undelivered_.Remove(SizeOf(message.mapped()));
    internal::OutboxMessage delivered;
    delivered.set_id(id);
    outbox_.context_.committer.Open().AddOutboxMessage(delivered.SerializeAsString());
  }

  Outbox& outbox_;
  // Encoded, since decoded metadata can take many times its size.
  std::map<uint64_t, std::string> messages_;
  uint64_t durable_ = 0;
  uint64_t sent_ = 0;
  std::optional<Requester> requester_;
  Timer resend_;
};

Outbox::Outbox(Context& context) : context_(context) {}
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
  if (const uint64_t delay_us = Micros(ToDuration(message.job().delay())); delay_us > 0) {
    SetTime(*message.mutable_job()->mutable_at(), context_.NowUs() + delay_us);
  }
  message.set_id(MakeJobId(context_.NextTick(), from));
  std::string encoded = message.SerializeAsString();
  context_.committer.Open().AddOutboxMessage(encoded);
  context_.committer.WhenDurable([this, id = message.id()] {
    if (Box* box = boxes_[PartitionOf(id)].get()) box->SendThrough(id);
  });
  BoxOf(from).Add(message.id(), std::move(encoded));
}

bool Outbox::HasDelivered(Partition from, uint64_t tick) const {
  return boxes_[from] == nullptr || boxes_[from]->HasDelivered(tick);
}

void Outbox::Adopt(Partition partition, std::vector<internal::OutboxMessage> outbox_messages) {
  if (outbox_messages.empty()) return;
  const uint64_t last = outbox_messages.back().id();
  for (const internal::OutboxMessage& message : outbox_messages) {
    BoxOf(partition).Add(message.id(), message.SerializeAsString());
  }
  BoxOf(partition).SendThrough(last);
}

void Outbox::Drop(Partition partition) { boxes_[partition].reset(); }

}  // namespace gyre
