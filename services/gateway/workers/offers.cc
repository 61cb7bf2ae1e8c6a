#include "services/gateway/workers/offers.h"

#include <utility>

namespace gyre {
namespace {

constexpr absl::Duration kOfferAgainAfter = absl::Milliseconds(50);

}  // namespace

Offers::Offers(Service& broker, Router& router, KindRegistry& registry,
               absl::AnyInvocable<void(ServedKind&)> on_change)
    : broker_(broker), router_(router), registry_(registry), on_change_(std::move(on_change)) {
  router_.WatchMembers([this, mailbox = broker.mailbox()] {
    mailbox.Post([this] {
      for (const auto& [name, kind] : kinds_) FollowMembers(*kind);
    });
  });
}

Offers::~Offers() { router_.WatchMembers(nullptr); }

ServedKind& Offers::AddSeat(const std::string& name, bool workflows, Seat& seat) {
  std::unique_ptr<ServedKind>& kind = kinds_[{name, workflows}];
  if (kind == nullptr) {
    kind = std::make_unique<ServedKind>(broker_.loop(), registry_, name, workflows);
    FollowMembers(*kind);
  }
  kind->seats.push_back(&seat);
  return *kind;
}

void Offers::RemoveSeat(ServedKind& kind, Seat& seat) {
  std::erase(kind.seats, &seat);
  if (kind.seats.empty()) kinds_.erase(std::pair(kind.name, kind.workflows));
}

void Offers::FollowMembers(ServedKind& kind) {
  for (auto source = kind.sources.begin(); source != kind.sources.end();) {
    if (router_.members().contains(source->first)) {
      ++source;
    } else {
      SetSupply(*source->second, {});
      source = kind.sources.erase(source);
    }
  }
  for (const uint64_t member : router_.members()) {
    std::shared_ptr<Source>& source = kind.sources[member];
    if (source != nullptr) continue;
    source = std::make_shared<Source>(broker_.loop(), kind, member);
    Offer(*source);
  }
}

void Offers::Offer(Source& source) {
  source.offer.emplace(broker_, router_, [this, &source](const Answer& answer) {
    SetSupply(source, answer.head().supply());
    if (!answer.last) return;
    source.offer.reset();
    source.pause.Start(kOfferAgainAfter, [this, &source] { Offer(source); });
  });
  internal::Request request;
  request.mutable_offer()->set_kind(source.kind.name);
  request.mutable_offer()->set_workflows(source.kind.workflows);
  source.offer->SendTo(source.member, 0, std::move(request));
}

void Offers::SetSupply(Source& source, const internal::Supply& supply) {
  ServedKind& kind = source.kind;
  if (source.jobs || source.share != 0) --kind.stocked;
  if (source.isolated) --kind.with_isolated;
  source.jobs = supply.jobs();
  source.share = supply.share();
  source.isolated = supply.isolated();
  if (source.jobs || source.share != 0) ++kind.stocked;
  if (source.isolated) ++kind.with_isolated;
  on_change_(kind);
}

}  // namespace gyre
