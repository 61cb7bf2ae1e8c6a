#include "services/protocol/records.h"

#include <xxhash.h>

#include <algorithm>

namespace gyre {

uint64_t HashActor(std::string_view kind, std::string_view key) {
  thread_local std::string name;
  name.assign(kind).append(1, '\0').append(key);
  return XXH3_64bits(name.data(), name.size());
}

uint64_t Fingerprint(std::string_view kind, std::string_view key,
                     std::string_view idempotency_key) {
  return XXH3_64bits_withSeed(idempotency_key.data(), idempotency_key.size(), HashActor(kind, key));
}

bool Token::Merge(std::string_view encoded) {
  Fields fields(encoded);
  while (fields.Next()) {
    switch (fields.field()) {
      case internal::Token::kSenderFieldNumber:
        sender = fields.number();
        break;
      case internal::Token::kSequenceFieldNumber:
        sequence = fields.number();
        break;
      case internal::Token::kAnsweredBelowFieldNumber:
        answered_below = fields.number();
        break;
      case internal::Token::kStreamFieldNumber:
        stream = fields.number();
        break;
      case internal::Token::kFromOutboxFieldNumber:
        from_outbox = fields.number() != 0;
        break;
      default:
        break;
    }
  }
  return fields.ok();
}

ShortMessage Token::Encode() const {
  ShortMessage token;
  token.Fixed64(internal::Token::kSenderFieldNumber, sender)
      .Varint(internal::Token::kSequenceFieldNumber, sequence)
      .Varint(internal::Token::kAnsweredBelowFieldNumber, answered_below);
  if (stream != 0) token.Varint(internal::Token::kStreamFieldNumber, stream);
  if (from_outbox) token.Varint(internal::Token::kFromOutboxFieldNumber, 1);
  return token;
}

void Remember(internal::ReceiptWindow& window, const Token& token, JobId job) {
  auto& sequences = *window.mutable_sequences();
  auto& jobs = *window.mutable_jobs();
  if (token.answered_below > window.answered_below()) {
    window.set_answered_below(token.answered_below);
    const auto answered =
        std::lower_bound(sequences.begin(), sequences.end(), token.answered_below) -
        sequences.begin();
    sequences.erase(sequences.begin(), sequences.begin() + answered);
    jobs.erase(jobs.begin(), jobs.begin() + answered);
  }
  window.set_stream(std::max(window.stream(), token.stream));
  if (TickOf(job) == 0) return;
  sequences.Add(token.sequence);
  jobs.Add(job);
  // Out of order only when a job that was refused is sent again, and then accepted.
  for (int i = sequences.size() - 1; i > 0 && sequences[i - 1] > sequences[i]; --i) {
    sequences.SwapElements(i - 1, i);
    jobs.SwapElements(i - 1, i);
  }
}

std::optional<JobId> Recall(const internal::ReceiptWindow& window, uint64_t sequence) {
  const auto& sequences = window.sequences();
  const auto found = std::lower_bound(sequences.begin(), sequences.end(), sequence);
  if (found == sequences.end() || *found != sequence) return {};
  return window.jobs(static_cast<int>(found - sequences.begin()));
}

std::vector<uint64_t> RememberedFrom(const internal::ReceiptWindow& window, uint64_t from) {
  return {std::ranges::lower_bound(window.sequences(), from), window.sequences().end()};
}

}  // namespace gyre
