#include "services/protocol/records.h"

#include <xxhash.h>

#include <algorithm>

namespace gyre {
namespace {

using internal::ReceiptWindow;

uint32_t CountAt(const ReceiptWindow& window, int index) {
  return index < window.counts_size() ? window.counts(index) : 1;
}

// The index of the first range that holds `sequence` or lies beyond it.
int RangeReaching(const ReceiptWindow& window, uint64_t sequence) {
  const auto& starts = window.sequences();
  const auto next = static_cast<int>(std::ranges::upper_bound(starts, sequence) - starts.begin());
  const bool held = next > 0 && sequence - starts[next - 1] < CountAt(window, next - 1);
  return held ? next - 1 : next;
}

void ForgetBelow(ReceiptWindow& window, uint64_t sequence) {
  const int answered = RangeReaching(window, sequence);
  const auto erase = [answered](auto* list) {
    list->erase(list->begin(), list->begin() + answered);
  };
  erase(window.mutable_sequences());
  erase(window.mutable_jobs());
  erase(window.mutable_counts());
  window.set_answered_below(sequence);
  if (window.sequences().empty() || window.sequences(0) >= sequence) return;
  const uint64_t passed = sequence - window.sequences(0);
  window.set_sequences(0, sequence);
  window.set_jobs(0, IdInRun(window.jobs(0), passed));
  window.set_counts(0, window.counts(0) - passed);
}

bool ContinuesLastRange(const ReceiptWindow& window, uint64_t sequence, JobId job) {
  const int last = window.sequences_size() - 1;
  if (last < 0 || sequence <= window.sequences(last)) return false;
  const uint32_t count = window.counts(last);
  return count < kMaxJobsPerRun && sequence - window.sequences(last) == count &&
         job == IdInRun(window.jobs(last), count);
}

}  // namespace

uint64_t HashActor(std::string_view kind, std::string_view key) {
  thread_local std::string name;
  name.assign(kind).append(1, '\0').append(key);
  return XXH3_64bits(name.data(), name.size());
}

uint64_t Fingerprint(std::string_view kind, std::string_view key,
                     std::string_view idempotency_key) {
  return XXH3_64bits_withSeed(idempotency_key.data(), idempotency_key.size(), HashActor(kind, key));
}

uint64_t DebounceFingerprint(const SpecView& job) {
  const std::string key = job.debounce().key();
  return XXH3_64bits_withSeed(key.data(), key.size(),
                              ~Fingerprint(job.kind(), job.key(), job.group()));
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

void Remember(ReceiptWindow& window, const Token& token, JobId job, uint32_t count) {
  auto& sequences = *window.mutable_sequences();
  auto& jobs = *window.mutable_jobs();
  auto& counts = *window.mutable_counts();
  if (counts.size() != sequences.size()) counts.Resize(sequences.size(), 1);
  if (token.answered_below > window.answered_below()) ForgetBelow(window, token.answered_below);
  window.set_stream(std::max(window.stream(), token.stream));
  if (TickOf(job) == 0) return;
  if (ContinuesLastRange(window, token.sequence, job)) {
    counts[counts.size() - 1] += count;
    return;
  }
  sequences.Add(token.sequence);
  jobs.Add(job);
  counts.Add(count);
  // Out of order only when a job that was refused is sent again, and then accepted.
  for (int i = sequences.size() - 1; i > 0 && sequences[i - 1] > sequences[i]; --i) {
    sequences.SwapElements(i - 1, i);
    jobs.SwapElements(i - 1, i);
    counts.SwapElements(i - 1, i);
  }
}

std::optional<JobId> Recall(const ReceiptWindow& window, uint64_t sequence) {
  const int range = RangeReaching(window, sequence);
  if (range == window.sequences_size() || window.sequences(range) > sequence) return {};
  return IdInRun(window.jobs(range), sequence - window.sequences(range));
}

std::vector<uint64_t> RememberedFrom(const ReceiptWindow& window, uint64_t from) {
  std::vector<uint64_t> remembered;
  for (int range = RangeReaching(window, from); range < window.sequences_size(); ++range) {
    for (uint32_t i = 0; i < CountAt(window, range); ++i) {
      const uint64_t sequence = window.sequences(range) + i;
      if (sequence >= from) remembered.push_back(sequence);
    }
  }
  return remembered;
}

}  // namespace gyre
