#include "services/engine/workflow/follower.h"

#include "absl/strings/str_cat.h"
#include "services/engine/workflow/wakeup.h"

namespace gyre {
namespace {

// Each is looked at whenever anything happens to the job.
constexpr size_t kMaxLingering = 64;

// A kind has no slash and no space.
std::string ActorOf(const v1::Entry& call) { return absl::StrCat(call.kind(), "/", call.key()); }
std::string ActorAndPayloadOf(const v1::Entry& call) {
  return absl::StrCat(" ", call.payload_digest(), ActorOf(call));
}

}  // namespace

void Follower::Learn(const internal::EntryRecord& record) {
  const v1::Entry& entry = record.entry();
  const bool is_call = entry.type() == v1::ENTRY_TYPE_CALL;
  if (record.attempt() == attempt) {
    (is_call ? called : recorded)[record.number()] = entry.position();
  } else if (is_call && record.refusal() != 0 && record.refusal() != kCallAgain) {
    calls_[" " + ActorAndPayloadOf(entry)].positions.push_back(entry.position());
  } else if (is_call) {
    if (!record.exact()) calls_[ActorOf(entry)].positions.push_back(entry.position());
    calls_[ActorAndPayloadOf(entry)].positions.push_back(entry.position());
  }
}

std::optional<Follower::Match> Follower::MatchCall(const v1::Entry& wanted) {
  for (const std::string& name : {ActorAndPayloadOf(wanted), " " + ActorAndPayloadOf(wanted)}) {
    const auto same = calls_.find(name);
    if (same == calls_.end() || same->second.next == same->second.positions.size()) continue;
    const uint32_t position = same->second.positions[same->second.next++];
    return Match{position, !matched_.insert(position).second};
  }
  const auto similar = calls_.find(ActorOf(wanted));
  if (similar == calls_.end()) return {};
  for (Calls& calls = similar->second; calls.next < calls.positions.size();) {
    const uint32_t position = calls.positions[calls.next++];
    if (matched_.insert(position).second) return Match{position};
  }
  return {};
}

bool Follower::may_linger() {
  lingering_.remove_if([](const Lingering& each) { return !each.waker.pending(); });
  return lingering_.size() < kMaxLingering;
}

void Follower::Linger(internal::Wakeup wakeup, Waker waker) {
  lingering_.push_back({std::move(wakeup), std::move(waker)});
}

// A waker that is destroyed wakes its future.
void Follower::OnNews(uint32_t position, bool ended) {
  awaiting_.erase(position);
  if (!ended) return;
  for (auto each = lingering_.begin(); each != lingering_.end();) {
    each = WakesOnEnding(each->wakeup, position) ? lingering_.erase(each) : std::next(each);
  }
}

void Follower::OnSignal(std::string_view name) {
  lingering_.remove_if([name](const Lingering& each) { return WakesOnSignal(each.wakeup, name); });
}

}  // namespace gyre
