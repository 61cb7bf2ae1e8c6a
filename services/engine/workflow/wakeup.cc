#include "services/engine/workflow/wakeup.h"

#include <xxhash.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "services/common/text.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

constexpr int kMaxRanges = 32;
constexpr size_t kMaxSignals = 64;
constexpr size_t kMaxSubjects = 4;

uint64_t HashName(std::string_view name) { return XXH3_64bits(name.data(), name.size()); }

std::string SubjectOf(const v1::Entry& entry) {
  switch (entry.type()) {
    case v1::ENTRY_TYPE_SLEEP:
      return "timer " + Quoted(entry.name());
    case v1::ENTRY_TYPE_RECEIVE:
      return "signal " + Quoted(entry.name());
    case v1::ENTRY_TYPE_FIRST:
      return "the first of " + Quoted(entry.name());
    default:
      return absl::StrCat("job ", entry.job(), " to take the signal ", Quoted(entry.name()));
  }
}

}  // namespace

bool WaitsFor(const internal::Wakeup& wakeup, uint32_t position) {
  for (int i = 0; i + 1 < wakeup.ranges_size(); i += 2) {
    if (position >= wakeup.ranges(i) && position <= wakeup.ranges(i + 1)) return true;
  }
  return false;
}

bool WakesOnEnding(internal::Wakeup& wakeup, uint32_t position) {
  if (!WaitsFor(wakeup, position)) return false;
  if (wakeup.endings() > 0) wakeup.set_endings(wakeup.endings() - 1);
  return wakeup.endings() == 0;
}

bool WakesOnSignal(const internal::Wakeup& wakeup, std::string_view name) {
  return wakeup.any_signal() || std::ranges::count(wakeup.signals(), HashName(name)) > 0;
}

void WakeupBuilder::Add(const v1::Entry& entry) {
  if (entry.has_due()) due_us_ = std::min(due_us_, MicrosOf(entry.due()));
  for (const std::string& name : entry.signals()) signals_.insert(HashName(name));
  positions_.insert(entry.children().begin(), entry.children().end());
  races_ |= !entry.children().empty();
  const bool is_job = entry.type() == v1::ENTRY_TYPE_CHILD || entry.type() == v1::ENTRY_TYPE_CALL;
  if (is_job || entry.type() == v1::ENTRY_TYPE_SIGNAL) {
    ++open_;
    const bool is_new = positions_.insert(entry.position()).second;
    if (is_job && is_new && children_++ == 0) child_ = entry.job();
  }
  if (!is_job && subjects_.size() <= kMaxSubjects) subjects_.push_back(SubjectOf(entry));
}

void WakeupBuilder::EndWait() {
  const uint32_t needed = races_ ? 1 : open_;
  if (needed > 0) endings_ = endings_ == 0 ? needed : std::min(endings_, needed);
  open_ = 0;
  races_ = false;
}

internal::Wakeup WakeupBuilder::Build() const {
  internal::Wakeup wakeup;
  wakeup.set_endings(endings_);
  auto& ranges = *wakeup.mutable_ranges();
  for (const uint32_t position : positions_) {
    if (!ranges.empty() && (*ranges.rbegin() + 1 == position || ranges.size() == 2 * kMaxRanges)) {
      *ranges.rbegin() = position;
    } else {
      ranges.Resize(ranges.size() + 2, position);
    }
  }
  wakeup.set_any_signal(signals_.size() > kMaxSignals);
  if (!wakeup.any_signal()) wakeup.mutable_signals()->Add(signals_.begin(), signals_.end());
  wakeup.set_description(Description());
  return wakeup;
}

std::string WakeupBuilder::Description() const {
  std::vector<std::string> parts = subjects_;
  if (parts.size() > kMaxSubjects) parts.back() = "more";
  if (children_ > 0) {
    parts.insert(parts.begin(),
                 children_ == 1 ? "child " + child_ : absl::StrCat(children_, " children"));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace gyre
