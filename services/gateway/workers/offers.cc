#include "services/gateway/workers/offers.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

constexpr absl::Duration kOfferAgainAfter = absl::Milliseconds(50);
// A source's service falls a little when deposits are given back, and by more when it starts anew.
constexpr int64_t kMaxSetbackUs = 10'000'000;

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

ServedKind& Offers::AddWorker(const std::string& name, bool workflows, const std::string& group,
                              Registration& worker) {
  std::unique_ptr<ServedKind>& kind = kinds_[{name, workflows, group}];
  if (kind == nullptr) {
    kind = std::make_unique<ServedKind>(broker_.loop(), registry_, name, workflows, group);
    FollowMembers(*kind);
  }
  kind->workers.push_back(&worker);
  return *kind;
}

void Offers::RemoveWorker(ServedKind& kind, Registration& worker) {
  std::erase(kind.workers, &worker);
  if (kind.workers.empty()) kinds_.erase(std::tuple(kind.name, kind.workflows, kind.group));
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
  request.mutable_offer()->set_group(source.kind.group);
  source.offer->SendTo(source.member, 0, std::move(request));
}

// It goes by the rules that a kernel has for its groups: see engine/state/turns.h.
void Offers::CountService(Source& source, const internal::Supply& supply) {
  const ServedKind& kind = source.kind;
  const int64_t more_us = supply.service_us() - source.service_us;
  const bool continues = std::exchange(source.priority, supply.priority()) == supply.priority() &&
                         more_us > -kMaxSetbackUs;
  if (!continues || more_us > 0) source.service_us = supply.service_us();
  if (continues && more_us > 0) source.ahead_us += more_us;
  std::optional<int64_t> least_us;
  if (kind.grouped > 0) {
    for (const auto& [member, other] : kind.sources) {
      if (other.get() == &source || !other->jobs || other->priority != source.priority) continue;
      least_us = std::min(least_us.value_or(other->ahead_us), other->ahead_us);
    }
  }
  if (!least_us.has_value()) {
    for (const auto& [member, each] : kind.sources) {
      if (each->priority == source.priority) each->ahead_us = 0;
    }
  } else if (!continues) {
    source.ahead_us = *least_us;
  } else if (!source.jobs) {
    source.ahead_us = std::max(source.ahead_us, *least_us);
  }
}

void Offers::SetSupply(Source& source, const internal::Supply& supply) {
  ServedKind& kind = source.kind;
  if (source.jobs || source.share != 0) --kind.with_jobs;
  if (source.isolated) --kind.with_isolated;
  kind.grouped += (supply.grouped() ? 1 : 0) - (source.grouped ? 1 : 0);
  if (supply.jobs()) CountService(source, supply);
  source.has_less_urgent = supply.has_less_urgent();
  source.grouped = supply.grouped();
  source.has_newcomer = supply.has_newcomer();
  source.jobs = supply.jobs();
  source.share = supply.share();
  source.isolated = supply.isolated();
  if (source.jobs || source.share != 0) ++kind.with_jobs;
  if (source.isolated) ++kind.with_isolated;
  on_change_(kind);
}

}  // namespace gyre
