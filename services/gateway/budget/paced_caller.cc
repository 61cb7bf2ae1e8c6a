#include "services/gateway/budget/paced_caller.h"

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernel/internal/list.h"

namespace gyre {

// One caller's interest in a flight. Its link is among that flight's fetches.
class PacedCaller::Fetch final : public internal::Link {
 public:
  using Place = std::list<std::unique_ptr<Fetch>>::iterator;

  Fetch(PacedCaller& owner, uint64_t tag, Place place, const internal::Deferred& deferred);

 private:
  class Flight;

  PacedCaller& owner_;
  const uint64_t tag_;
  const Place place_;
  std::shared_ptr<Flight> flight_;
};

// A request that is asked again, once for all who ask the same before it is sent. A watch goes on
// here for as long as it stands.
class PacedCaller::Fetch::Flight final : private Router::Caller,
                                         public std::enable_shared_from_this<Flight> {
 public:
  using Key = std::pair<const OutputBudget*, std::string>;

  Flight(Router& router, OutputBudget& budget, Key key)
      : Caller(router), budget_(budget), key_(std::move(key)) {}
  ~Flight() override { Seal(); }

  static std::shared_ptr<Flight> Join(Fetch& fetch, const internal::Deferred& deferred) {
    PacedCaller& owner = fetch.owner_;
    Key key(&owner.budget_, deferred.SerializeAsString());
    std::weak_ptr<Flight>& unsent = Unsent()[key];
    std::shared_ptr<Flight> flight = unsent.lock();
    if (flight == nullptr) {
      unsent = flight =
          std::make_shared<Flight>(owner.fetch_router_, owner.budget_, std::move(key));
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
      Send(0, request);
    });
  }

  void OnReply(uint64_t, internal::Reply& reply, bool last) override {
    if (reply.has_deferred()) return AwaitRoom(reply.deferred());
    if (duplicate_ && reply.report().has_job()) reply.mutable_report()->set_duplicate(true);
    OnSharedReply(0, std::make_shared<const SharedReply>(std::move(reply)), last);
  }

  void OnSharedReply(uint64_t, const std::shared_ptr<const SharedReply>& reply,
                     bool last) override {
    // An owner may close, which destroys its fetches, and may ask whether it is idle.
    const std::shared_ptr<Flight> self = shared_from_this();
    room_.reset();
    internal::List<Fetch> fetches;
    for (fetches.Append(fetches_); !fetches.empty();) {
      Fetch& fetch = fetches.PopFront();
      fetches_.PushBack(fetch);
      PacedCaller& owner = fetch.owner_;
      const uint64_t tag = fetch.tag_;
      if (last) owner.fetches_.erase(Place(fetch.place_));
      owner.OnSharedReply(tag, reply, last);
    }
  }

  void OnAbort(const absl::Status& reason) override {
    const std::shared_ptr<Flight> self = shared_from_this();
    while (!fetches_.empty()) {
      PacedCaller& owner = fetches_.PopFront().owner_;
      owner.Close();
      owner.OnAbort(reason);
    }
  }

  OutputBudget& budget_;
  const Key key_;
  bool sealed_ = false;
  bool duplicate_ = false;
  internal::List<Fetch> fetches_;
  std::optional<OutputBudget::Reservation> room_;
};

PacedCaller::Fetch::Fetch(PacedCaller& owner, uint64_t tag, Place place,
                          const internal::Deferred& deferred)
    : owner_(owner), tag_(tag), place_(place) {
  flight_ = Flight::Join(*this, deferred);
}

PacedCaller::PacedCaller(Router& router, OutputBudget& budget)
    : Caller(router), fetch_router_(router), budget_(budget) {}

PacedCaller::~PacedCaller() = default;

void PacedCaller::Send(uint64_t tag, internal::Request& request) {
  request.set_defer_large(true);
  Caller::Send(tag, request);
}

void PacedCaller::Close() {
  Caller::Close();
  fetches_.clear();
}

void PacedCaller::OnReply(uint64_t tag, internal::Reply& reply, bool last) {
  if (!reply.has_deferred() || !wants_large_replies()) return OnAnswer(tag, reply, last);
  const auto place = fetches_.emplace(fetches_.end());
  *place = std::make_unique<Fetch>(*this, tag, place, reply.deferred());
}

void PacedCaller::OnSharedReply(uint64_t tag, const std::shared_ptr<const SharedReply>& reply,
                                bool last) {
  internal::Reply copy = reply->get();
  OnAnswer(tag, copy, last);
}

OutputBudget::Bytes Render(OutputBudget& budget, const SharedReply& reply, std::string_view form,
                           absl::FunctionRef<std::string()> make) {
  return budget.Share(std::string(reply.digest()).append(form), make);
}

}  // namespace gyre
