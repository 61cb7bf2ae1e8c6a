#include "services/engine/messaging/outbox.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "kernel/timer.h"
#include "services/protocol/wire.h"
#include "services/routing/inquiry.h"

namespace gyre {
namespace {

size_t SizeOf(const std::string& letter) {
  constexpr size_t kOverheadBytes = 1024;
  return kOverheadBytes + letter.size();
}

}  // namespace

// One partition's letters.
class Outbox::Box {
 public:
  Box(Outbox& outbox, Partition partition)
      : outbox_(outbox), partition_(partition), resend_(outbox.context_.loop) {
    Connect();
  }
  ~Box() {
    for (const auto& [id, letter] : letters_) outbox_.bytes_ -= SizeOf(letter);
  }

  void Add(uint64_t id, std::string letter) {
    outbox_.bytes_ += SizeOf(letter);
    letters_.emplace(id, std::move(letter));
  }

  void SendThrough(uint64_t durable) {
    durable_ = durable;
    for (auto letter = letters_.upper_bound(sent_);
         letter != letters_.end() && letter->first <= durable_; ++letter) {
      internal::Request request;
      internal::Letter decoded;
      std::ignore = Decode(letter->second, decoded);
      request.mutable_submit()->set_allocated_job(decoded.release_job());
      if (!decoded.failure().empty()) request.mutable_submit()->set_failure(decoded.failure());
      internal::Token& token = *request.mutable_submit()->mutable_token();
      token.set_from_outbox(true);
      token.set_sender(partition_ + 1);
      token.set_sequence(TickOf(letter->first));
      sent_ = letter->first;
      inquiry_->Send(sent_, request);
    }
  }

 private:
  void Connect() {
    sent_ = 0;
    inquiry_.emplace(
        outbox_.context_.router, [this](uint64_t id, internal::Reply&, bool) { OnDelivered(id); },
        [this](const absl::Status&) {
          resend_.Start(Inquiry::kAskAgainAfter, [this] {
            Connect();
            SendThrough(durable_);
          });
        });
  }

  // Its target never refuses it: see Intake.
  void OnDelivered(uint64_t id) {
    const auto letter = letters_.extract(id);
    if (letter.empty()) return;
    outbox_.bytes_ -= SizeOf(letter.mapped());
    internal::Letter delivered;
    delivered.set_id(id);
    outbox_.context_.committer.Open().AddLetter(delivered.SerializeAsString());
  }

  Outbox& outbox_;
  const Partition partition_;
  // Encoded, since decoded metadata can take many times its size.
  std::map<uint64_t, std::string> letters_;
  uint64_t durable_ = 0;
  uint64_t sent_ = 0;
  std::optional<Inquiry> inquiry_;
  Timer resend_;
};

Outbox::Outbox(Context& context) : context_(context) {}
Outbox::~Outbox() = default;

Outbox::Box& Outbox::BoxOf(Partition partition) {
  if (boxes_[partition] == nullptr) boxes_[partition] = std::make_unique<Box>(*this, partition);
  return *boxes_[partition];
}

void Outbox::Post(Partition from, v1::JobSpec job, std::string failure) {
  // From now, and not from whenever it is delivered.
  if (const uint64_t delay_us = Micros(ToDuration(job.delay())); delay_us > 0) {
    SetTime(*job.mutable_at(), context_.NowUs() + delay_us);
  }
  internal::Letter letter;
  letter.set_id(MakeJobId(context_.NextTick(), from));
  *letter.mutable_job() = std::move(job);
  if (!failure.empty()) letter.set_failure(std::move(failure));
  std::string encoded = letter.SerializeAsString();
  context_.committer.Open().AddLetter(encoded);
  context_.committer.WhenDurable([this, id = letter.id()] {
    if (Box* box = boxes_[PartitionOf(id)].get()) box->SendThrough(id);
  });
  BoxOf(from).Add(letter.id(), std::move(encoded));
}

void Outbox::Adopt(Partition partition, std::vector<internal::Letter> letters) {
  if (letters.empty()) return;
  const uint64_t last = letters.back().id();
  for (const internal::Letter& letter : letters) {
    BoxOf(partition).Add(letter.id(), letter.SerializeAsString());
  }
  BoxOf(partition).SendThrough(last);
}

void Outbox::Drop(Partition partition) { boxes_[partition].reset(); }

}  // namespace gyre
