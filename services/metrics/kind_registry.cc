#include "services/metrics/kind_registry.h"

#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"

namespace gyre {
namespace {

// So many stay listed, which keeps the counters of a kind that is merely idle.
constexpr size_t kMaxUnusedListed = 1000;
static_assert(KernelStats::kMaxKinds > 2 * KindRegistry::kMaxInUse + kMaxUnusedListed);

void MoveGauges(KindStats& from, KindStats& to) {
  for (Stat KindStats::*gauge : kKindGauges) {
    (to.*gauge).Set((from.*gauge).Get());
    (from.*gauge).Set(0);
  }
}

}  // namespace

const KindRegistry::Entry* KindRegistry::Find(std::string_view kind) const {
  const auto found = entries_.find(absl::string_view(kind.data(), kind.size()));
  return found == entries_.end() ? nullptr : &found->second;
}

const KindStats& KindRegistry::StatsFor(std::string_view kind) const {
  static const KindStats none{};
  const Entry* entry = Find(kind);
  return entry != nullptr ? *entry->stats : none;
}

bool KindRegistry::HasRoomFor(std::string_view kind) const {
  if (in_use_count_ < kMaxInUse) return true;
  const Entry* entry = Find(kind);
  return entry != nullptr && entry->in_use();
}

absl::Status KindRegistry::NoRoomFor(std::string_view kind) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "there is no room for the kind ", Quoted(kind), ": the server is at its limit of ", kMaxInUse,
      " kinds with unfinished jobs or workers; look in `gyre status` for misspelt ones, and cancel "
      "their jobs"));
}

absl::Status KindRegistry::CheckRoomForWorker(std::span<const std::string> kinds) const {
  size_t served = served_count_;
  size_t in_use = in_use_count_;
  for (const std::string& kind : kinds) {
    const Entry* entry = Find(kind);
    if ((entry == nullptr || !entry->has(KindUse::kWorkers)) && ++served > kMaxInUse) {
      return absl::ResourceExhaustedError(
          absl::StrCat("there is no room for the kind ", Quoted(kind),
                       ": workers are at their limit of ", kMaxInUse, " kinds between them"));
    }
    // Workers that come and go could otherwise leave jobs of ever more kinds behind.
    if ((entry == nullptr || !entry->in_use()) && ++in_use > 2 * kMaxInUse) return NoRoomFor(kind);
  }
  return absl::OkStatus();
}

void KindRegistry::ChangeUse(Entry& entry, KindUse use, int change) {
  in_use_count_ -= entry.counts() ? 1 : 0;
  served_count_ -= entry.counts_for_workers() ? 1 : 0;
  entry.uses[static_cast<size_t>(use)] += change;
  in_use_count_ += entry.counts() ? 1 : 0;
  served_count_ += entry.counts_for_workers() ? 1 : 0;

  if (!entry.listed()) {
    if (entry.in_use()) List(entry);
  } else if (!entry.in_use()) {
    unused_.PushBack(entry);
    ++unused_count_;
  } else if (entry.linked()) {
    entry.Unlink();
    --unused_count_;
  }
}

void KindRegistry::List(Entry& entry) {
  const uint32_t count = stats_.kind_count.load(std::memory_order_relaxed);
  const bool grow = count < KernelStats::kMaxKinds && unused_count_ < kMaxUnusedListed;
  if (!grow && (!entry.in_use() || unused_.empty())) return;
  KindStats& place = grow ? stats_.kinds[count] : TakeOldestPlace();
  place.Reset(entry.name);
  MoveGauges(entry.unlisted, place);
  entry.stats = &place;
  if (grow) stats_.kind_count.store(count + 1, std::memory_order_release);
  if (entry.in_use()) return;
  unused_.PushBack(entry);
  ++unused_count_;
}

KindStats& KindRegistry::TakeOldestPlace() {
  Entry& oldest = unused_.PopFront();
  --unused_count_;
  KindStats& place = *std::exchange(oldest.stats, &oldest.unlisted);
  MoveGauges(place, oldest.unlisted);
  EraseIfUnwanted(oldest);
  return place;
}

void KindRegistry::EraseIfUnwanted(Entry& entry) {
  if (entry.references == 0 && !entry.listed()) entries_.erase(entries_.find(entry.name));
}

KindRegistry::Ref::Ref(KindRegistry& registry, std::string_view kind)
    : registry_(registry), entry_(registry.entries_[std::string(kind)]) {
  if (entry_.references++ == 0) entry_.name = kind;
}

KindRegistry::Ref::~Ref() {
  for (const KindUse use : {KindUse::kJobs, KindUse::kWorkers, KindUse::kHandler}) Set(use, false);
  --entry_.references;
  registry_.EraseIfUnwanted(entry_);
}

void KindRegistry::Ref::Set(KindUse use, bool used) {
  if (std::exchange(used_[static_cast<size_t>(use)], used) == used) return;
  registry_.ChangeUse(entry_, use, used ? 1 : -1);
}

void KindRegistry::Ref::ListIfRoom() {
  if (!listed()) registry_.List(entry_);
}

}  // namespace gyre
