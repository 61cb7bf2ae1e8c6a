#include "services/engine/workflow/waits.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernel/timer.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/engine/workflow/children.h"
#include "services/engine/workflow/signals.h"
#include "services/engine/workflow/wakeup.h"

namespace gyre {
namespace {

using Record = History::Record;

constexpr absl::Duration kLinger = absl::Seconds(1);
constexpr size_t kMaxPositions = 20'000;
constexpr size_t kAnswerBytes = size_t{512} << 10;

// What a wait has come to.
struct Look {
  std::vector<v1::Entry> ended;  // As many as fit in an answer.
  std::vector<v1::Entry> pending;
};

void CheckAwaitable(const History& history, const v1::Entry& entry) {
  if (entry.type() == v1::ENTRY_TYPE_STEP) {
    throw Refusal{absl::InvalidArgumentError("a step cannot be waited for")};
  }
  if (IsBehindOwnKey(history, entry)) ThrowCycle("child " + entry.job());
}

// Adds to the entries and signals that one request has named, directly or through a first.
void Charge(size_t& named, size_t more) {
  named += more;
  if (named <= kMaxPositions) return;
  throw Refusal{absl::InvalidArgumentError(
      absl::StrCat("the wait is over the limit of ", kMaxPositions, " entries"))};
}

Task<Look> LookAt(History& history, const v1::Wait& wait, size_t& named) {
  Charge(named, std::max(wait.positions_size(), 1));
  Look look;
  size_t bytes = 0;
  std::vector<Record> unsettled;
  const auto take = [&](Record& record) {
    v1::Entry& entry = *record.mutable_entry();
    if (IsSettledHere(entry)) {
      unsettled.push_back(std::move(record));
    } else if (!HasEnded(entry)) {
      CheckAwaitable(history, entry);
      look.pending.push_back(std::move(entry));
    } else if (bytes <= kAnswerBytes) {
      bytes += entry.ByteSizeLong();
      look.ended.push_back(std::move(entry));
    }
    return true;
  };
  const std::vector<uint32_t> positions = Ascending(wait.positions());
  co_await history.ForEach(positions, take);
  for (Record& record : std::exchange(unsettled, {})) {
    const size_t choices = record.entry().children_size() + record.entry().signals_size();
    Charge(named, choices - std::min<size_t>(choices, 1));
    co_await Settle(history, record);
    HasEnded(record.entry()) ? (void)take(record) : look.pending.push_back(record.entry());
  }
  std::ranges::sort(look.ended, {}, &v1::Entry::position);
  co_return look;
}

void AddWait(const Look& look, WakeupBuilder& wakeup) {
  for (const v1::Entry& entry : look.pending) wakeup.Add(entry);
  wakeup.EndWait();
}

}  // namespace

std::vector<uint32_t> Ascending(const google::protobuf::RepeatedField<uint32_t>& positions) {
  std::vector<uint32_t> sorted(positions.begin(), positions.end());
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted;
}

bool IsBehindOwnKey(const History& history, const v1::Entry& entry) {
  const Spec& own = history.job().spec();
  return !HasEnded(entry) && !own.key().empty() && entry.key() == own.key() &&
         entry.kind() == own.kind();
}

void ThrowCycle(const std::string& children) {
  throw Refusal{absl::FailedPreconditionError(
      absl::StrCat("the wait would close a cycle: ", children,
                   " has this job's kind and key, and so cannot run before it has finished"))};
}

bool IsSettledHere(const v1::Entry& entry) {
  return !HasEnded(entry) &&
         (entry.type() == v1::ENTRY_TYPE_SLEEP || entry.type() == v1::ENTRY_TYPE_RECEIVE ||
          entry.type() == v1::ENTRY_TYPE_FIRST);
}

Task<> Settle(History& history, Record& record) {
  v1::Entry& entry = *record.mutable_entry();
  const uint64_t started_us = MicrosOf(entry.started());
  // What has happened by the due time wins over the timer, and so does what had before the wait.
  uint64_t first_us =
      entry.has_due() ? std::max(MicrosOf(entry.due()), started_us) + 1 : UINT64_MAX;
  std::optional<uint32_t> child;
  std::vector<Record> losers;
  const auto weigh = [&](Record& each) {
    if (!HasEnded(each.entry())) {
      if (!each.entry().detached()) losers.push_back(std::move(each));
    } else if (MicrosOf(each.entry().finished()) < first_us) {
      first_us = MicrosOf(each.entry().finished());
      child = each.entry().position();
    }
    return true;
  };
  const std::vector<uint32_t> children = Ascending(entry.children());
  co_await history.ForEach(children, weigh);
  std::optional<UnreadSignal> signal;
  for (const std::string& name : entry.signals()) {
    std::optional<UnreadSignal> oldest = co_await OldestSignal(history, name);
    if (!oldest.has_value()) continue;
    uint64_t arrived_us = oldest->record.arrived_us();
    if (oldest->number <= record.signals_before()) arrived_us = std::min(arrived_us, started_us);
    if (arrived_us >= first_us) continue;
    first_us = arrived_us;
    signal = std::move(oldest);
  }
  const uint64_t now_us = history.context.NowUs();
  if (!signal && !child && (!entry.has_due() || MicrosOf(entry.due()) > now_us)) co_return;

  const Record was = record;
  entry.set_status(v1::ENTRY_STATUS_SUCCEEDED);
  SetTime(*entry.mutable_finished(), now_us);
  if (signal.has_value()) {
    ConsumeSignal(history, *signal);
    entry.set_signal(signal->name);
    entry.set_result(std::move(*signal->record.mutable_payload()));
  } else if (child.has_value()) {
    entry.set_child(*child);
  } else if (entry.type() == v1::ENTRY_TYPE_RECEIVE) {
    entry.set_status(v1::ENTRY_STATUS_FAILED);
    entry.set_error(absl::StrCat("no signal ", Quoted(entry.name()), " came in time"));
  }
  history.Renew();
  history.Replace(was, record);
  for (Record& loser : losers) CancelChild(history, std::move(loser), internal::CANCEL_ASK);
}

Task<v1::OperationResult> AnswerWait(History& history, const v1::Wait& wait, bool linger) {
  co_await history.Follow(/*calls=*/false);
  Context& context = history.context;
  // It would keep a permit from others.
  linger = linger && !history.job().group->has_concurrency;
  const int64_t until_ns = context.NowNs() + (linger ? absl::ToInt64Nanoseconds(kLinger) : 0);
  v1::OperationResult result;
  while (!history.MustBeTold()) {
    size_t named = 0;
    Look look = co_await LookAt(history, wait, named);
    if (look.pending.empty()) {
      for (v1::Entry& entry : look.ended) *result.add_entries() = std::move(entry);
      break;
    }
    WakeupBuilder wakeup;
    AddWait(look, wakeup);
    const absl::Duration left = absl::Nanoseconds(until_ns - context.NowNs());
    const absl::Duration to_due =
        absl::Microseconds(wakeup.due_us() - std::min(wakeup.due_us(), context.NowUs()));
    if (left <= absl::ZeroDuration() || (wakeup.only_time() && to_due > left) ||
        !history.follower()->may_linger()) {
      result.set_suspend(true);
      break;
    }
    Future<absl::Status> woken;
    history.follower()->Linger(wakeup.Build(), woken.resolver());
    history.job().run->leeway = kLinger;
    Timer timer(context.loop);
    timer.Start(std::min(left, to_due), [&woken] { woken.Preempt(absl::OkStatus()); });
    co_await history.Pause(woken);
  }
  if (!result.entries().empty()) history.job().run->Renew(context.NowNs());
  co_return result;
}

Task<v1::WhyResponse> ExplainWait(History& history) {
  constexpr int kMaxNamed = 100;
  v1::WhyResponse why;
  const internal::Wakeup wakeup = history.workflow().wakeup();
  const auto note = [&](History::Record& record) {
    const v1::Entry& entry = record.entry();
    if (HasEnded(entry)) return true;
    if (IsOpen(entry) && !entry.job().empty() && why.jobs_size() < kMaxNamed &&
        WaitsFor(wakeup, entry.position())) {
      why.add_jobs(entry.job());
    }
    for (const std::string& name : entry.signals()) {
      if (why.signals_size() < kMaxNamed && WakesOnSignal(wakeup, name)) why.add_signals(name);
    }
    return true;
  };
  co_await history.ForEach(note);
  if (history.job().status != kWaiting) throw Refusal{Context::NotOwned()};
  *why.mutable_job() = Subscribers::ReplyAbout(history.job()).report().job();
  why.set_reason(v1::REASON_WAITING);
  why.set_explanation("it waits for " + why.job().waiting_for());
  if (why.job().has_next_attempt()) {
    *why.mutable_until() = why.job().next_attempt();
    why.mutable_explanation()->append(", until " + FormatToTheSecond(why.until()));
  }
  co_return why;
}

Task<> Suspend(History& history, const v1::Suspension& suspension) {
  size_t named = 0;
  WakeupBuilder wakeup;
  bool over = suspension.waits().empty();
  for (const v1::Wait& wait : suspension.waits()) {
    if (over || history.MustBeTold()) break;
    const Look look = co_await LookAt(history, wait, named);
    over = look.pending.empty();
    AddWait(look, wakeup);
  }
  if (over) Reached<"a wait is over as its job suspends">();
  if (over || history.MustBeTold()) co_return history.lifecycle.Suspend(history.job(), {}, 0);
  history.lifecycle.Suspend(history.job(), wakeup.Build(), wakeup.due_us());
}

}  // namespace gyre
