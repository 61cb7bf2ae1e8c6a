#include "services/supervisor/process/stall_log.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/util/time_util.h"
#include "services/common/log.h"

namespace gyre {
namespace {

using google::protobuf::util::TimeUtil;

constexpr int64_t kStackWaitNs = 2'000'000'000;
// Ten stalls in a row are logged, and then one every five seconds.
constexpr int64_t kBurst = 10;
constexpr int64_t kLogEveryNs = 5'000'000'000;

}  // namespace

bool StallLog::Record(uint64_t incarnation, uint32_t slot, const internal::StallReport& report,
                      int64_t now_ns) {
  v1::Stall stall = report.stall();
  stall.set_kernel(slot);
  for (Entry& entry : entries_) {
    if (entry.incarnation == incarnation && entry.number == report.number()) {
      entry.stall = std::move(stall);
      return false;
    }
  }
  // More news of a stall that has already left the list.
  if (!stall.ongoing() || !stall.stack().empty()) return false;

  if (entries_.size() >= kMaxStalls) {
    // One kernel's many short stalls must not push out another's long one.
    auto oldest = std::ranges::find_if(entries_, [](Entry& e) { return !e.stall.ongoing(); });
    if (oldest == entries_.end()) oldest = entries_.begin();
    if (oldest->logged == Logged::kNothing) ++unlogged_;
    entries_.erase(oldest);
  }
  const int64_t started_ns = now_ns - TimeUtil::DurationToNanoseconds(stall.duration());
  entries_.push_back({incarnation, report.number(), started_ns, now_ns, std::move(stall)});
  return true;
}

void StallLog::EndAll(uint64_t incarnation, int64_t now_ns) {
  for (Entry& entry : entries_) {
    if (entry.incarnation != incarnation) continue;
    entry.stall = AsOf(entry, now_ns);
    entry.stall.set_ongoing(false);
  }
}

void StallLog::WriteLines(int64_t now_ns) {
  for (Entry& entry : entries_) {
    const bool ongoing = entry.stall.ongoing();
    if (entry.logged == Logged::kBeginning && !ongoing) {
      Write("the stall ended", entry, now_ns);
      entry.logged = Logged::kAll;
    }
    if (entry.logged != Logged::kNothing) continue;
    if (entry.stall.stack().empty() && now_ns - entry.noticed_ns < kStackWaitNs) continue;
    if (MayLog(now_ns)) {
      Write(ongoing ? "a callback is stalling its loop" : "a callback stalled its loop", entry,
            now_ns);
      entry.logged = ongoing ? Logged::kBeginning : Logged::kAll;
    } else if (!ongoing) {
      ++unlogged_;
      entry.logged = Logged::kAll;
    }
  }
}

v1::ListStallsResponse StallLog::List(int64_t now_ns) const {
  v1::ListStallsResponse list;
  for (const Entry& entry : entries_) *list.add_stalls() = AsOf(entry, now_ns);
  return list;
}

v1::Stall StallLog::AsOf(const Entry& entry, int64_t now_ns) {
  v1::Stall stall = entry.stall;
  if (stall.ongoing()) {
    *stall.mutable_duration() = TimeUtil::NanosecondsToDuration(now_ns - entry.started_ns);
  }
  return stall;
}

void StallLog::Write(const char* message, const Entry& entry, int64_t now_ns) {
  const v1::Stall stall = AsOf(entry, now_ns);
  LogFields fields = {{"kernel", stall.kernel()},
                      {"seconds", TimeUtil::DurationToMilliseconds(stall.duration()) / 1e3},
                      {"phase", stall.phase()}};
  if (!stall.job().empty()) {
    fields.insert(fields.end(),
                  {{"kind", stall.kind()}, {"key", stall.key()}, {"job", stall.job()}});
  }
  if (!stall.service().empty()) fields.emplace_back("service", stall.service());
  if (unlogged_ > 0) fields.emplace_back("stalls_not_logged", std::exchange(unlogged_, 0));
  if (entry.logged == Logged::kNothing) {
    fields.emplace_back("stack",
                        std::vector<std::string>(stall.stack().begin(), stall.stack().end()));
  }
  LogWarning(message, fields);
}

bool StallLog::MayLog(int64_t now_ns) {
  if (rested_at_ns_ - now_ns > (kBurst - 1) * kLogEveryNs) return false;
  rested_at_ns_ = std::max(rested_at_ns_, now_ns) + kLogEveryNs;
  return true;
}

}  // namespace gyre
