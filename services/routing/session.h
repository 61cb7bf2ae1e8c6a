// What a requester and its router share. Used on the loop's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/any_invocable.h"
#include "kernel/internal/list.h"
#include "services/protocol/messages.h"
#include "services/protocol/shared_reply.h"
#include "services/runtime/service.h"

namespace gyre {

// A reply, as its requester gets it.
struct Answer {
  const internal::Reply& head() const { return shared != nullptr ? shared->get() : reply.head; }

  // These two mean nothing if the reply has news, each of which has its own tag.
  uint64_t tag = 0;
  bool last = false;
  // The router has given up and closed the requester; the reply has UNAVAILABLE, with the reason.
  // All of its requests end, since to fail one and let a later one through would break their order.
  bool aborted = false;
  Reply reply;
  // In place of the reply's head, if other requesters get it too.
  std::shared_ptr<const SharedReply> shared;
};

using OnAnswer = absl::AnyInvocable<void(Answer&)>;

// Roughly the memory of a job that has not been answered, here and at its owner.
inline size_t WeightOf(const SubmittedJob& job) { return 384 + job.spec.encoded().size(); }

// The same for an outcome.
inline size_t WeightOf(const Outcome& outcome) {
  return 256 + outcome.result.size() + (outcome.state.has_value() ? outcome.state->size() : 0) +
         (outcome.other != nullptr ? outcome.other->ByteSizeLong() : 0);
}

struct Entry;

// It outlives its requester, until its entries have been dropped.
struct Session {
  Session(Mailbox owner, OnAnswer on_answer)
      : owner(std::move(owner)), on_answer(std::move(on_answer)) {}

  const Mailbox owner;
  OnAnswer on_answer;
  SharedCaller caller;

  // As the requester sees it, which is behind the answers that are on their way.
  bool closed = false;
  size_t unfinished = 0;  // Requests, and jobs of submissions.
  size_t submitting_bytes = 0;

  // As the router sees it.
  bool dropped = false;
  internal::List<Entry> entries;
  // By partition, the entry of the latest submission, until that has been answered.
  absl::flat_hash_map<Partition, Entry*> last_submissions;
  // When it is full, it stands for all actors.
  absl::flat_hash_set<uint64_t> refused_actors;
};

// Takes answers to the services that own their requesters, in one message for each.
class Deliveries final : private Runnable {
 public:
  struct Delivery {
    std::shared_ptr<Session> session;
    // What this takes off the session's counts.
    size_t finished = 0;
    size_t freed_bytes = 0;
    // Only for the counts.
    bool silent = false;
    Answer answer;
  };

  explicit Deliveries(Service& router) : router_(router) {}

  // The caller fills it in, before it adds another.
  Delivery& Add(const std::shared_ptr<Session>& session);

 private:
  void Run() override;

  Service& router_;
  std::vector<std::pair<Mailbox, std::vector<Delivery>>> batches_;
};

}  // namespace gyre
