#include "services/engine/admission/receipts.h"

#include <utility>
#include <vector>

#include "services/common/rare_path.h"

namespace gyre {

Receipts::Receipts(Context& context) : context_(context), sweep_(context.loop) {
  sweep_.Unref();
  sweep_.StartInterval(absl::Minutes(1), [this] { Expire(); });
}

const internal::ReceiptWindow& Receipts::Of(Partition partition, uint64_t sender) const {
  const auto& senders = partitions_[partition].senders;
  const auto found = senders.find(sender);
  return found != senders.end() ? found->second.window
                                : internal::ReceiptWindow::default_instance();
}

bool Receipts::IsBelowHighWaterMark(Partition partition, const Token& token) {
  return token.sequence <= partitions_[partition].high_water_marks[token.sender];
}

void Receipts::Keep(const Token& token, JobId job) {
  context_.committer.Open().KeepReceipt(token, job);
  OfPartition& partition = partitions_[PartitionOf(job)];
  if (token.from_outbox) {
    partition.high_water_marks[token.sender] = token.sequence;
    return;
  }
  Sender& sender = partition.senders[token.sender];
  Remember(sender.window, token, job);
  sender.used_ns = context_.NowNs();
}

void Receipts::KeepRange(Token token, JobId first, uint32_t count) {
  Sender& sender = partitions_[PartitionOf(first)].senders[token.sender];
  Remember(sender.window, token, first, count);
  sender.used_ns = context_.NowNs();
  CommitWriter& commit = context_.committer.Open();
  for (uint32_t place = 0; place < count; ++place, ++token.sequence) {
    commit.KeepReceipt(token, IdInRun(first, place));
  }
}

void Receipts::ShutOutEarlierStreams(Partition partition, const Token& token) {
  if (token.stream > Of(partition, token.sender).stream()) Keep(token, MakeJobId(0, partition));
}

void Receipts::Locate(const internal::Locate& locate, const Asker& asker) {
  const Partition partition = locate.partition() % kPartitionCount;
  const Token token{.sender = locate.token().sender(),
                    .answered_below = locate.token().answered_below(),
                    .stream = locate.token().stream()};
  if (locate.only_to_forget()) {
    Forget(partition, token);
    return context_.Tell(asker, {});
  }
  Keep(token, MakeJobId(0, partition));
  const std::vector<uint64_t> found =
      RememberedFrom(Of(partition, token.sender), token.answered_below);
  if (!found.empty()) Reached<"the first copy of a job is located">();
  internal::Reply reply;
  reply.mutable_sequences()->Add(found.begin(), found.end());
  context_.Tell(asker, std::move(reply));
}

void Receipts::Forget(Partition partition, const Token& token) {
  auto& senders = partitions_[partition].senders;
  if (!senders.contains(token.sender)) return;
  Reached<"a sender's receipts are forgotten early">();
  Keep(token, MakeJobId(0, partition));
  // A copy has no spare capacity.
  internal::ReceiptWindow& window = senders[token.sender].window;
  window = internal::ReceiptWindow(window);
}

void Receipts::Adopt(PartitionImage& image) {
  OfPartition& partition = partitions_[image.partition];
  partition.high_water_marks = std::move(image.high_water_marks);
  for (auto& [sender, window] : image.senders) {
    partition.senders[sender] = {std::move(window), context_.NowNs()};
  }
}

void Receipts::Expire() {
  const int64_t cutoff_ns = context_.NowNs() - absl::ToInt64Nanoseconds(kKeepReceipts);
  for (OfPartition& partition : partitions_) {
    absl::erase_if(partition.senders,
                   [cutoff_ns](const auto& each) { return each.second.used_ns < cutoff_ns; });
  }
}

}  // namespace gyre
