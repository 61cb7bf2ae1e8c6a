// Matches free slots with supply. Workers take turns at a kind, a worker's kinds take turns, and so
// do the kernels that have jobs of a kind.

#include <algorithm>
#include <utility>

#include "services/gateway/workers/broker_parts.h"

namespace gyre {
namespace {

constexpr int kMaxSlotsPerPull = 256;
constexpr int kMaxPullsPerWorker = 16;
constexpr size_t kMaxPullsPerSource = 256;

// After this a member is taken to be blocked.
constexpr absl::Duration kPullPatience = absl::Seconds(1);
// For a source that gave nothing and still says that it has jobs, so that it is not asked in a
// spin.
constexpr absl::Duration kPauseAfterFalseAlarm = absl::Milliseconds(2);

}  // namespace

void Broker::Wake(SeatId id) {
  Seat* seat = FindSeat(id);
  if (seat == nullptr || seat->linked()) return;
  woken_seats_.PushBack(*seat);
  loop_.NextTick(*this);
}

void Broker::Wake(Kind& kind) {
  if (kind.linked()) return;
  woken_kinds_.PushBack(kind);
  loop_.NextTick(*this);
}

void Broker::Run() {
  // Kinds first, or a worker that has just been served would get in ahead of those that wait.
  while (!woken_kinds_.empty()) {
    Kind& kind = woken_kinds_.PopFront();
    for (size_t turns = kind.seats.size();
         turns > 0 && (CountSources(kind, nullptr) > 0 || IsolatedSource(kind) != nullptr);
         --turns) {
      Seat* seat = kind.seats.front();
      kind.seats.pop_front();
      kind.seats.push_back(seat);
      Feed(*seat);
    }
  }
  while (!woken_seats_.empty()) Feed(woken_seats_.PopFront());
}

bool Broker::CanAsk(const Source& source) const {
  return !source.pause.active() && !overdue_.contains(source.member);
}

bool Broker::CanPull(const Source& source, const Seat* seat) const {
  const bool suspect = source.share != 0 && (seat == nullptr || seat->Takes(source.share));
  return (source.jobs || suspect) && source.pulls.size() < source.window && CanAsk(source);
}

int Broker::CountSources(const Kind& kind, const Seat* seat) const {
  if (kind.stocked == 0) return 0;
  int count = 0;
  for (const auto& [member, source] : kind.sources) count += CanPull(source, seat) ? 1 : 0;
  return count;
}

Broker::Source* Broker::NextSource(Kind& kind, const Seat& seat) const {
  if (kind.stocked == 0) return nullptr;
  auto next = kind.sources.upper_bound(kind.last_pulled);
  for (size_t turns = kind.sources.size(); turns > 0; --turns, ++next) {
    if (next == kind.sources.end()) next = kind.sources.begin();
    if (CanPull(next->second, &seat)) return &next->second;
  }
  return nullptr;
}

Broker::Source* Broker::IsolatedSource(Kind& kind) const {
  if (kind.with_isolated == 0) return nullptr;
  for (auto& [member, source] : kind.sources) {
    if (source.isolated && !source.pulling_isolated && CanAsk(source)) return &source;
  }
  return nullptr;
}

bool Broker::FeedIsolated(Seat& seat) {
  Occupancy& occupancy = seat.taker->occupancy();
  if (seat.pulling_isolated || occupancy.isolated()) return true;
  bool empty_it = false;
  for (Kind* kind : seat.kinds) {
    Source* source = IsolatedSource(*kind);
    if (source == nullptr) continue;
    if (occupancy.running() == 0 && seat.pulls == 0) {
      occupancy.SetEmptying(false);
      StartPull(seat, *source, 1, /*isolated=*/true);
      return true;
    }
    // One worker at a time makes room, and the others go on.
    const Seat* other = kind->emptying == seat.id ? nullptr : FindSeat(kind->emptying);
    if (!occupancy.may_empty() || (other != nullptr && other->taker->occupancy().emptying())) {
      continue;
    }
    kind->emptying = seat.id;
    empty_it = true;
  }
  occupancy.SetEmptying(empty_it);
  return empty_it;
}

void Broker::Feed(Seat& seat) {
  if (seat.room() <= 0) return seat.taker->occupancy().SetEmptying(false);
  if (FeedIsolated(seat)) return;
  int sources = 0;
  for (const Kind* kind : seat.kinds) sources += CountSources(*kind, &seat);
  if (sources == 0) return;
  const int share = std::min((seat.room() + sources - 1) / sources, kMaxSlotsPerPull);

  size_t turn = seat.next_kind;
  for (size_t misses = 0;
       misses < seat.kinds.size() && seat.room() > 0 && seat.pulls < kMaxPullsPerWorker;) {
    Source* source = NextSource(*seat.kinds[turn], seat);
    turn = (turn + 1) % seat.kinds.size();
    if (source == nullptr) {
      ++misses;
      continue;
    }
    misses = 0;
    seat.next_kind = turn;
    StartPull(seat, *source, std::min(share, seat.room()), /*isolated=*/false);
  }
}

void Broker::StartPull(Seat& seat, Source& source, int slots, bool isolated) {
  const uint64_t id = next_id_++;
  Pull& pull = *(pulls_[id] = std::make_unique<Pull>(loop_));
  pull.seat = seat.id;
  pull.kind = source.kind.name;
  pull.member = source.member;
  pull.slots = slots;
  pull.suspect = !isolated && source.share != 0 && seat.Takes(source.share);
  pull.isolated = isolated;

  ++seat.pulls;
  seat.promised_slots += slots;
  if (pull.suspect) seat.promised_suspect = true;
  if (isolated) seat.pulling_isolated = source.pulling_isolated = true;
  source.pulls.insert(id);
  source.kind.last_pulled = source.member;

  internal::Request request;
  request.mutable_pull()->set_kind(pull.kind);
  request.mutable_pull()->set_slots(slots);
  request.mutable_pull()->set_suspect(pull.suspect);
  request.mutable_pull()->set_shares_taken(seat.taker->occupancy().shares_taken());
  request.mutable_pull()->set_isolated(isolated);
  request.mutable_pull()->set_calls_only(seat.taker->wants_calls_only());
  pull.errand.emplace(loop_, router_, [this, id](internal::Reply& reply, bool last) {
    if (last) OnPullReply(id, reply);
  });
  pull.errand->SendTo(pull.member, request);
  pull.patience.Start(kPullPatience, [this, &pull] { OnPullOverdue(pull); });
}

void Broker::GiveSlotsBack(const Pull& pull) {
  Seat* seat = FindSeat(pull.seat);
  if (seat == nullptr) return;
  --seat->pulls;
  seat->promised_slots -= pull.slots;
  if (pull.suspect) seat->promised_suspect = false;
  if (pull.isolated) seat->pulling_isolated = false;
  Wake(pull.seat);
}

void Broker::OnPullOverdue(Pull& pull) {
  pull.overdue = true;
  ++overdue_[pull.member];
  GiveSlotsBack(pull);
}

void Broker::OnPullReply(uint64_t id, internal::Reply& reply) {
  const std::unique_ptr<Pull> pull = std::move(pulls_.extract(id).mapped());
  if (!pull->overdue) {
    GiveSlotsBack(*pull);
  } else if (--overdue_[pull->member] == 0) {
    overdue_.erase(pull->member);
    for (const auto& [name, kind] : kinds_) Wake(*kind);
  }

  if (const auto kind = kinds_.find(pull->kind); kind != kinds_.end()) {
    const auto source = kind->second->sources.find(pull->member);
    if (source != kind->second->sources.end()) AfterPull(source->second, id, reply, *pull);
  }

  Seat* seat = FindSeat(pull->seat);
  for (const internal::Leased& leased : reply.leased()) {
    if (seat != nullptr && seat->Admits(leased)) {
      seat->taker->Assign(leased);
    } else {
      HandBack(LeaseOf({leased.job(), leased.number()}));
    }
  }
}

void Broker::AfterPull(Source& source, uint64_t id, const internal::Reply& reply,
                       const Pull& pull) {
  if (pull.isolated) source.pulling_isolated = false;
  if (pull.isolated || source.pulls.size() >= source.window) Wake(source.kind);
  source.pulls.erase(id);
  // Without an offer, nothing would say when this had ceased to be true.
  if (!source.offer.has_value()) return;
  if (reply.has_supply()) SetSupply(source, reply.supply());
  if (!reply.leased().empty()) {
    if (source.jobs && source.window < kMaxPullsPerSource) ++source.window;
  } else if (pull.isolated ? source.isolated : source.jobs || (pull.suspect && source.share != 0)) {
    source.pause.Start(kPauseAfterFalseAlarm, [this, &source] { Wake(source.kind); });
  }
}

}  // namespace gyre
