#include "services/budget/paced_caller.h"

#include <optional>
#include <utility>

namespace gyre {

// One request that is asked again. A watch goes on here for as long as it stands.
class PacedCaller::Fetch final : private Router::Caller {
 public:
  using Place = std::list<std::unique_ptr<Fetch>>::iterator;

  Fetch(PacedCaller& owner, uint64_t tag, Place place)
      : Caller(owner.fetch_router_), owner_(owner), tag_(tag), place_(place) {}

  void AwaitRoom(const internal::Deferred& deferred) {
    duplicate_ = deferred.duplicate();
    room_.emplace(owner_.budget_, deferred.bytes(),
                  [this, request = deferred.request()] { Send(0, request); });
  }

 private:
  void OnReply(uint64_t, internal::Reply& reply, bool last) override {
    if (reply.has_deferred()) return AwaitRoom(reply.deferred());
    if (duplicate_ && reply.report().has_job()) reply.mutable_report()->set_duplicate(true);
    OnSharedReply(0, std::make_shared<const SharedReply>(std::move(reply)), last);
  }

  void OnSharedReply(uint64_t, const std::shared_ptr<const SharedReply>& reply,
                     bool last) override {
    room_.reset();
    // The owner may close, which destroys this, and may ask whether it is idle.
    PacedCaller& owner = owner_;
    const uint64_t tag = tag_;
    if (last) owner.fetches_.erase(place_);
    owner.OnSharedReply(tag, reply, last);
  }

  void OnAbort(const absl::Status& reason) override {
    PacedCaller& owner = owner_;
    owner.Close();
    owner.OnAbort(reason);
  }

  PacedCaller& owner_;
  const uint64_t tag_;
  const Place place_;
  bool duplicate_ = false;
  std::optional<OutputBudget::Reservation> room_;
};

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
  *place = std::make_unique<Fetch>(*this, tag, place);
  (*place)->AwaitRoom(reply.deferred());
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
