#include "services/engine/dispatch/scheduler.h"

#include <algorithm>
#include <utility>

#include "services/blame/blame.h"
#include "services/blame/occupancy.h"
#include "services/common/prefetch.h"

namespace gyre {
namespace {

// No job starts while this much waits in the outbox.
constexpr size_t kMaxOutboxBytes = size_t{64} << 20;
constexpr absl::Duration kThrottleFor = absl::Milliseconds(2);

constexpr uint32_t kMaxLeasesPerPull = 1024;
constexpr size_t kMaxBytesPerPull = size_t{2} << 20;

// For the three jobs after the first, each as far as the last call has made known.
void PrefetchBehindFirst(const Line& line) {
  auto next = line.jobs.begin();
  if (++next == line.jobs.end()) return;
  if (const LiveActor* actor = next->second->actor) Prefetch(actor->state.get());
  if (++next == line.jobs.end()) return;
  PrefetchStart(next->second->spec().encoded());
  Prefetch(next->second->actor);
  if (++next != line.jobs.end()) Prefetch(next->second);
}

}  // namespace

Scheduler::Scheduler(Context& context, WorkingSet& jobs, Runner& runner, Leases& leases,
                     const Outbox& outbox)
    : context_(context),
      jobs_(jobs),
      runner_(runner),
      leases_(leases),
      outbox_(outbox),
      throttle_(context.loop) {}

void Scheduler::Wake(Kind& kind) {
  if (!kind.linked()) turns_.PushBack(kind);
  if (!throttle_.active()) context_.loop.QueueMailbox(*this);
}

void Scheduler::Run() {
  if (turns_.empty()) return;
  if (jobs_.Crowded() || context_.committer.Behind() || outbox_.bytes() >= kMaxOutboxBytes) {
    return throttle_.Start(kThrottleFor, [this] { context_.loop.QueueMailbox(*this); });
  }
  Kind& kind = turns_.PopFront();
  UpdateOldest(kind);
  if (kind.handler != nullptr) {
    StartOne(kind);
  } else if (const auto demand = demands_.find(&kind); demand != demands_.end()) {
    ServeWorkers(kind, demand->second);
    if (demand->second.offers.empty() && demand->second.pulls.empty()) {
      demands_.erase(demand);
      --kind.references;
    }
  }
  if (!turns_.empty()) context_.loop.QueueMailbox(*this);
}

template <typename Allowed, typename Fits>
LiveJob* Scheduler::Next(Kind& kind, Allowed allowed, Fits fits, bool& loading) {
  for (auto& [tier, line] : kind.queued) {
    if (line.empty() || !allowed(tier)) continue;
    LiveJob* job = jobs_.FirstQueued(kind, tier, line);
    if (job != nullptr && tier >= kSuspectTier && !fits(*job)) continue;
    if (job != nullptr) PrefetchBehindFirst(line);
    loading = job == nullptr || (job->actor != nullptr && !jobs_.HasState(*job->actor));
    return loading ? nullptr : job;
  }
  return nullptr;
}

void Scheduler::StartOne(Kind& kind) {
  bool loading = false;
  LiveJob* job = Next(
      kind, [&](int tier) { return runner_.HasRoom(kind, tier); },
      [this](const LiveJob& suspect) { return runner_.Fits(suspect); }, loading);
  if (job == nullptr || !Runner::KeepsPace(*job)) return;
  if (context_.committer.Announced(job->starts_after)) {
    RecordWait(*job);
    return runner_.Start(*job);
  }
  if (std::exchange(kind.awaits_commit, true)) return;
  context_.committer.WhenAnnounced(job->starts_after, [this, &kind] {
    kind.awaits_commit = false;
    Wake(kind);
  });
}

Scheduler::Demand& Scheduler::DemandFor(Kind& kind) {
  const auto [demand, is_new] = demands_.try_emplace(&kind);
  if (is_new) ++kind.references;
  return demand->second;
}

void Scheduler::ServeWorkers(Kind& kind, Demand& demand) {
  if (!demand.pulls.empty() && Answer(kind, demand, demand.pulls.front())) {
    demand.pulls.pop_front();
    if (!demand.pulls.empty()) return Wake(kind);
  }
  const Supply supply = SupplyOf(kind);
  for (Demand::Offer& offer : demand.offers) {
    if (std::exchange(offer.told, supply) == supply) continue;
    internal::Reply reply;
    reply.set_more(true);
    supply.WriteTo(reply);
    context_.Tell(offer.asker, reply);
  }
}

bool Scheduler::Answer(Kind& kind, Demand& demand, Demand::Pull& pull) {
  if (!pull.asker.replier->connected()) return true;
  const auto allowed = [&pull](int tier) {
    if (pull.isolated || tier == kIsolatedTier) return pull.isolated && tier == kIsolatedTier;
    return tier == kSuspectTier ? pull.shares_left > 0 : tier == kCallTier || !pull.calls_only;
  };
  const auto fits = [&pull](const LiveJob& suspect) {
    return pull.isolated || ShareOf(suspect.progress()) <= pull.shares_left;
  };
  internal::Reply reply;
  bool loading = false;
  for (size_t bytes = 0, count = 0; count < pull.slots && bytes < kMaxBytesPerPull;) {
    LiveJob* job = Next(kind, allowed, fits, loading);
    if (job == nullptr) break;
    if (leases_.Postpone(*job)) continue;
    ++count;
    RecordWait(*job);
    internal::Leased& leased = *reply.add_leased();
    leases_.Grant(*job, leased);
    pull.shares_left -= std::min(leased.share(), pull.shares_left);
    bytes += leased.assignment().size();
  }
  if (loading && reply.leased().empty()) return false;

  const Supply supply = SupplyOf(kind);
  for (Demand::Offer& offer : demand.offers) {
    // An offer that has had no reply yet is still owed one.
    if (offer.asker.replier == pull.asker.replier && offer.told.has_value()) offer.told = supply;
  }
  supply.WriteTo(reply);
  context_.Tell(std::move(pull.asker), reply);
  return true;
}

void Scheduler::Supply::WriteTo(internal::Reply& reply) const {
  reply.mutable_supply()->set_jobs(jobs);
  reply.mutable_supply()->set_share(share);
  reply.mutable_supply()->set_isolated(isolated);
}

Scheduler::Supply Scheduler::SupplyOf(const Kind& kind) {
  Supply supply;
  for (const auto& [tier, line] : kind.queued) {
    if (line.empty()) continue;
    if (tier != kSuspectTier) {
      (tier == kIsolatedTier ? supply.isolated : supply.jobs) = true;
      continue;
    }
    // The least share draws a pull, which has the first suspect read.
    const bool known = line.First() < line.Unknown();
    supply.share = known ? ShareOf(line.jobs.begin()->second->progress()) : 1;
  }
  return supply;
}

void Scheduler::RecordWait(const LiveJob& job) {
  const uint64_t now_us = context_.CurrentTick();
  const uint64_t wait_us = now_us - std::min(now_us, job.progress().rank());
  job.kind->stats->wait.Record(static_cast<int64_t>(wait_us) * 1000);
}

void Scheduler::UpdateOldest(Kind& kind) {
  Rank oldest = kEndOfLine;
  for (auto& [tier, line] : kind.queued) {
    // The bound on what is on disk is exact, except after an adoption or once jobs have left. The
    // kind gets another turn when the line has been read.
    if (line.First().order == 0 || line.left > 0) jobs_.FirstQueued(kind, tier, line);
    if (line.First().order == 0) return;
    oldest = std::min(oldest, line.First());
  }
  if (oldest == kEndOfLine) return kind.stats->oldest_queued_ns.Set(0);
  const uint64_t now_us = context_.CurrentTick();
  const auto age_us = static_cast<int64_t>(now_us - std::min(now_us, oldest.order));
  kind.stats->oldest_queued_ns.Set(context_.loop.NowNs() - age_us * 1000);
}

void Scheduler::Offer(const internal::Offer& offer, Asker asker) {
  Kind& kind = jobs_.KindNamed(offer.kind());
  if (kind.handler != nullptr) {
    // In a reload, a kernel that lacks the handler can meet one that has it.
    internal::Reply nothing;
    nothing.set_more(true);
    nothing.mutable_supply();
    return context_.Tell(std::move(asker), nothing);
  }
  DemandFor(kind).offers.push_back({std::move(asker)});
  // The worker's own kernel has checked for room.
  kind.stats.Set(KindUse::kWorkers, true);
  kind.stats->served.Set(1);
  Wake(kind);
}

void Scheduler::Pull(const internal::Pull& pull, Asker asker) {
  Kind& kind = jobs_.KindNamed(pull.kind());
  if (kind.handler != nullptr) return context_.Tell(std::move(asker), {});
  const uint32_t taken = std::min(pull.shares_taken(), Occupancy::kAllShares);
  DemandFor(kind).pulls.push_back({std::move(asker), std::min(pull.slots(), kMaxLeasesPerPull),
                                   pull.suspect() ? Occupancy::kAllShares - taken : 0,
                                   pull.calls_only(), pull.isolated()});
  Wake(kind);
}

template <typename Predicate>
void Scheduler::RemoveOffers(Kind& kind, Demand& demand, Predicate gone) {
  std::erase_if(demand.offers, [&](const Demand::Offer& offer) { return gone(offer.asker); });
  if (!demand.offers.empty()) return;
  kind.stats->served.Set(0);
  kind.stats.Set(KindUse::kWorkers, false);
  // Its turn clears the demand away.
  Wake(kind);
}

void Scheduler::Withdraw(const internal::Offer& offer, const Asker& asker) {
  const auto demand = demands_.find(&jobs_.KindNamed(offer.kind()));
  if (demand == demands_.end()) return;
  RemoveOffers(*demand->first, demand->second, [&](const Asker& each) { return each == asker; });
}

void Scheduler::DropDisconnected() {
  for (auto& [kind, demand] : demands_) {
    RemoveOffers(*kind, demand, [](const Asker& each) { return !each.replier->connected(); });
  }
}

}  // namespace gyre
