// Who serves what, where the jobs are, and outcomes on their way. broker_pulls.cc has the rest.

#include "services/gateway/workers/broker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/gateway/workers/broker_parts.h"
#include "services/protocol/limits.h"

namespace gyre {
namespace {

constexpr absl::Duration kDefaultTimeout = absl::Seconds(30);
constexpr absl::Duration kOfferAgainAfter = absl::Milliseconds(50);

constexpr size_t kMaxKindsPerWorker = KindRegistry::kMaxInUse;

}  // namespace

Broker::Broker(Loop& loop, Router& router, KindRegistry& registry, WorkerTerms terms)
    : loop_(loop), router_(router), registry_(registry), terms_(std::move(terms)) {
  if (terms_.timeout <= absl::ZeroDuration()) terms_.timeout = kDefaultTimeout;
  router_.WatchMembers([this] {
    for (const auto& [name, kind] : kinds_) FollowMembers(*kind);
  });
}

Broker::~Broker() { router_.WatchMembers(nullptr); }

absl::Status Broker::Check(const std::vector<std::string>& kinds) const {
  if (kinds.empty() || kinds.size() > kMaxKindsPerWorker) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker serves 1 to ", kMaxKindsPerWorker, " kinds, not ", kinds.size()));
  }
  for (const std::string& kind : kinds) {
    if (absl::Status status = CheckNewKind(kind); !status.ok()) return status;
    if (terms_.handled_kinds.contains(kind)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the server has a handler of its own for the kind ", Quoted(kind),
          ": choose another name or, if that is a built-in, start the server with --disable ",
          kind));
    }
  }
  return registry_.CheckRoomForWorker(kinds);
}

absl::StatusOr<Broker::SeatId> Broker::Join(Taker& taker, std::vector<std::string> kinds) {
  std::ranges::sort(kinds);
  kinds.erase(std::unique(kinds.begin(), kinds.end()), kinds.end());
  if (absl::Status status = Check(kinds); !status.ok()) return status;

  const SeatId id = next_id_++;
  Seat& seat = *(seats_[id] = std::make_unique<Seat>());
  seat.id = id;
  seat.taker = &taker;
  for (const std::string& name : kinds) {
    std::unique_ptr<Kind>& kind = kinds_[name];
    if (kind == nullptr) {
      kind = std::make_unique<Kind>(registry_, name);
      FollowMembers(*kind);
    }
    kind->seats.push_back(&seat);
    seat.kinds.push_back(kind.get());
  }
  return id;
}

void Broker::Leave(SeatId id) {
  SetSlots(id, 0);
  Seat* seat = FindSeat(id);
  for (Kind* kind : seat->kinds) {
    std::erase(kind->seats, seat);
    if (kind->seats.empty()) kinds_.erase(kinds_.find(kind->name));
  }
  seats_.erase(id);
}

void Broker::SetSlots(SeatId id, int slots) {
  Seat& seat = *FindSeat(id);
  if (slots == seat.slots) return;
  for (const Kind* kind : seat.kinds) kind->stats->worker_slots.Add(slots - seat.slots);
  seat.slots = slots;
}

Broker::Seat* Broker::FindSeat(SeatId id) const {
  const auto found = seats_.find(id);
  return found == seats_.end() ? nullptr : found->second.get();
}

void Broker::FollowMembers(Kind& kind) {
  for (auto source = kind.sources.begin(); source != kind.sources.end();) {
    if (router_.members().contains(source->first)) {
      ++source;
    } else {
      SetSupply(source->second, {});
      source = kind.sources.erase(source);
    }
  }
  for (const uint64_t member : router_.members()) {
    const auto [source, is_new] = kind.sources.try_emplace(member, loop_, kind, member);
    if (is_new) Offer(source->second);
  }
}

void Broker::Offer(Source& source) {
  source.offer.emplace(loop_, router_, [this, &source](internal::Reply& reply, bool last) {
    OnOfferReply(source, reply, last);
  });
  internal::Request request;
  request.mutable_offer()->set_kind(source.kind.name);
  source.offer->SendTo(source.member, request);
}

void Broker::OnOfferReply(Source& source, const internal::Reply& reply, bool last) {
  if (!last) return SetSupply(source, reply.supply());
  SetSupply(source, {});
  source.offer.reset();
  source.pause.Start(kOfferAgainAfter, [this, &source] { Offer(source); });
}

void Broker::SetSupply(Source& source, const internal::Supply& supply) {
  Kind& kind = source.kind;
  if ((supply.jobs() && !source.jobs) || (supply.share() != 0 && supply.share() != source.share)) {
    Wake(kind);
  }
  if (source.jobs || source.share != 0) --kind.stocked;
  source.jobs = supply.jobs();
  source.share = supply.share();
  if (source.jobs || source.share != 0) ++kind.stocked;
  if (source.isolated != supply.isolated()) {
    source.isolated = supply.isolated();
    kind.with_isolated += source.isolated ? 1 : -1;
    source.isolated ? Wake(kind) : Wake(kind.emptying);
  }
  if (!source.jobs) source.window = 1;
}

Errand& Broker::StartErrand(size_t requests, Completed then) {
  const uint64_t id = next_id_++;
  auto on_reply = [this, id, left = requests, then = std::move(then)](internal::Reply& reply,
                                                                      bool) mutable {
    // Destroyed on return, and this closure with it.
    std::unique_ptr<Errand> finished;
    if (--left == 0 || IsUnavailable(reply.report())) {
      finished = std::move(completions_.extract(id).mapped());
    }
    then(reply.number(), reply.report());
  };
  return *(completions_[id] = std::make_unique<Errand>(loop_, router_, std::move(on_reply)));
}

void Broker::Complete(std::span<v1::Outcome* const> outcomes, Completed then) {
  if (outcomes.empty()) return;
  Errand& errand = StartErrand(outcomes.size(), std::move(then));
  internal::Request request;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    request.mutable_complete()->Swap(outcomes[i]);
    errand.Send(request, i);
  }
}

void Broker::ReportLosses(std::span<const internal::Loss> losses) {
  if (losses.empty()) return;
  Errand& errand = StartErrand(losses.size(), [](size_t, const v1::Report&) {});
  internal::Request request;
  for (const internal::Loss& loss : losses) {
    *request.mutable_loss() = loss;
    errand.Send(request);
  }
}

void Broker::HandBack(const v1::Lease& lease) {
  v1::Outcome outcome;
  *outcome.mutable_lease() = lease;
  outcome.mutable_hand_back();
  Complete(std::array{&outcome}, [](size_t, const v1::Report&) {});
}

bool Broker::idle() const {
  return completions_.empty() &&
         std::ranges::all_of(pulls_, [](const auto& pull) { return pull.second->overdue; });
}

}  // namespace gyre
