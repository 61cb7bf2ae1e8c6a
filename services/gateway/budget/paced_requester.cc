#include "services/gateway/budget/paced_requester.h"

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernel/internal/list.h"

namespace gyre {

// One requester's interest in a flight. Its link is among that flight's fetches.
class PacedRequester::Fetch final : public internal::Link {
 public:
  using Place = std::list<std::unique_ptr<Fetch>>::iterator;

  Fetch(PacedRequester& owner, uint64_t tag, Place place, const internal::Deferred& deferred);

 private:
  class Flight;

  PacedRequester& owner_;
  const uint64_t tag_;
  const Place place_;
  std::shared_ptr<Flight> flight_;
};

// A request that is asked again, once for all who ask the same before it is sent. A watch goes on
// here for as long as it stands.
class PacedRequester::Fetch::Flight final : public std::enable_shared_from_this<Flight> {
 public:
  using Key = std::pair<const OutputBudget*, std::string>;

  Flight(const PacedRequester& first, Key key)
      : budget_(first.budget_),
        key_(std::move(key)),
        requester_(first.owner_, first.router_, [this](Answer& answer) { OnAnswer(answer); }) {}
  ~Flight() { Seal(); }

  static std::shared_ptr<Flight> Join(Fetch& fetch, const internal::Deferred& deferred) {
    PacedRequester& owner = fetch.owner_;
    Key key(&owner.budget_, deferred.SerializeAsString());
    std::weak_ptr<Flight>& unsent = Unsent()[key];
    std::shared_ptr<Flight> flight = unsent.lock();
    if (flight == nullptr) {
      unsent = flight = std::make_shared<Flight>(owner, std::move(key));
      flight->AwaitRoom(deferred);
    }
    flight->fetches_.PushBack(fetch);
    return flight;
  }

 private:
  static absl::flat_hash_map<Key, std::weak_ptr<Flight>>& Unsent() {
    thread_local absl::flat_hash_map<Key, std::weak_ptr<Flight>> unsent;
    return unsent;
  }

  // Whoever asks from here on could be given an answer from before the question.
  void Seal() {
    if (!std::exchange(sealed_, true)) Unsent().erase(key_);
  }

  void AwaitRoom(const internal::Deferred& deferred) {
    duplicate_ |= deferred.duplicate();
    room_.emplace(budget_, deferred.bytes(), [this, request = deferred.request()] {
      Seal();
      requester_.Send(0, request);
    });
  }

  void OnAnswer(Answer& answer) {
    internal::Reply& head = answer.reply.head;
    if (head.has_deferred()) return AwaitRoom(head.deferred());
    if (duplicate_ && head.report().has_job()) head.mutable_report()->set_duplicate(true);
    if (answer.shared == nullptr) answer.shared = std::make_shared<SharedReply>(std::move(head));
    // An owner may close, which destroys its fetches, and may ask whether it is idle.
    const std::shared_ptr<Flight> self = shared_from_this();
    room_.reset();
    internal::List<Fetch> fetches;
    for (fetches.Append(fetches_); !fetches.empty();) {
      Fetch& fetch = fetches.PopFront();
      fetches_.PushBack(fetch);
      PacedRequester& owner = fetch.owner_;
      Answer copy{fetch.tag_, answer.last, answer.aborted, {}, answer.shared};
      if (answer.last) owner.fetches_.erase(Place(fetch.place_));
      if (answer.aborted) owner.Close();
      owner.OnAnswer(copy);
    }
  }

  OutputBudget& budget_;
  const Key key_;
  Requester requester_;
  bool sealed_ = false;
  bool duplicate_ = false;
  internal::List<Fetch> fetches_;
  std::optional<OutputBudget::Reservation> room_;
};

PacedRequester::Fetch::Fetch(PacedRequester& owner, uint64_t tag, Place place,
                             const internal::Deferred& deferred)
    : owner_(owner), tag_(tag), place_(place) {
  flight_ = Flight::Join(*this, deferred);
}

PacedRequester::PacedRequester(Service& owner, Router& router, OutputBudget& budget)
    : owner_(owner),
      router_(router),
      budget_(budget),
      requester_(owner, router, [this](Answer& answer) { Take(answer); }) {}

PacedRequester::~PacedRequester() = default;

void PacedRequester::Send(uint64_t tag, internal::Request request) {
  request.set_defer_large(true);
  requester_.Send(tag, std::move(request));
}

void PacedRequester::Submit(Submission submission) {
  submission.defer_large = true;
  requester_.Submit(std::move(submission));
}

void PacedRequester::Close() {
  requester_.Close();
  fetches_.clear();
}

void PacedRequester::Take(Answer& answer) {
  if (answer.aborted) fetches_.clear();
  if (!answer.head().has_deferred() || !wants_large_replies()) return OnAnswer(answer);
  const auto place = fetches_.emplace(fetches_.end());
  *place = std::make_unique<Fetch>(*this, answer.tag, place, answer.head().deferred());
}

OutputBudget::Bytes Render(OutputBudget& budget, const SharedReply& reply, std::string_view form,
                           absl::FunctionRef<std::string()> make) {
  return budget.Share(std::string(reply.digest()).append(form), make);
}

}  // namespace gyre
