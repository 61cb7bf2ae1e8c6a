// A workflow's timers and signals, and how any wait comes to suspend the attempt.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernel/sleep.h"
#include "services/common/text.h"
#include "services/replay/new_entries.h"
#include "services/replay/workflow.h"
#include "services/sdk/internal/errors.h"

namespace gyre::replay {
namespace {

// Of one wait, and of all the waits of a suspension.
constexpr size_t kMaxPositions = 20'000;
// Before asking again, while another branch keeps the attempt from being suspended.
constexpr absl::Duration kFirstPause = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Milliseconds(500);
// A sleep needs a timer, even if it is for ever.
constexpr absl::Duration kLongestSleep = absl::Hours(24 * 365 * 100);

// Waiting for only some is safe: the job wakes early, and waits for the rest.
void FillWait(const std::vector<uint32_t>& positions, size_t most, v1::Wait& wait) {
  wait.mutable_positions()->Add(positions.begin(),
                                positions.begin() + std::min(most, positions.size()));
}

}  // namespace

// While one exists, a suspension includes its positions.
class Workflow::Waiting {
 public:
  Waiting(Workflow& workflow, const std::vector<uint32_t>& positions)
      : waits_(workflow.waits_), place_(waits_.insert(waits_.end(), &positions)) {}
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { waits_.erase(place_); }

 private:
  std::list<const std::vector<uint32_t>*>& waits_;
  const std::list<const std::vector<uint32_t>*>::iterator place_;
};

Task<absl::StatusOr<v1::Entry>> Workflow::Settle(Point& point, v1::NewEntry fresh) {
  Found found = co_await Match(fresh.type(), point);
  if (!found.ok()) co_return found.status();
  if (!found->has_value()) {
    const absl::Status admitted = co_await Admit(point, /*waits=*/true);
    if (!admitted.ok()) co_return admitted;
    absl::StatusOr<v1::Entry> recorded = co_await Record(point, std::move(fresh));
    if (!recorded.ok()) co_return recorded;
    found->emplace(*std::move(recorded));
  }
  std::vector<v1::Entry*> entries = {&**found};
  const absl::Status ended = co_await Await(point, std::move(entries));
  if (!ended.ok()) co_return ended;
  co_return std::move(**found);
}

Task<absl::Status> Workflow::Await(const Point& point, std::vector<v1::Entry*> entries) {
  std::ranges::sort(entries, {}, &v1::Entry::position);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  absl::Duration pause = kFirstPause;
  while (true) {
    std::erase_if(entries, [](auto* entry) { return entry->status() != v1::ENTRY_STATUS_PENDING; });
    if (entries.empty()) co_return absl::OkStatus();
    const absl::Status admitted = co_await Admit(point, /*waits=*/true);
    if (!admitted.ok()) co_return admitted;

    std::vector<uint32_t> positions;
    positions.reserve(entries.size());
    for (const v1::Entry* entry : entries) positions.push_back(entry->position());
    const Waiting waiting(*this, positions);
    v1::Operation operation;
    FillWait(positions, kMaxPositions, *operation.mutable_wait());
    absl::StatusOr<v1::OperationResult> result = co_await Send(std::move(operation));
    if (!result.ok()) co_return result.status();

    for (v1::Entry& ended : *result->mutable_entries()) {
      const auto place = std::ranges::lower_bound(positions, ended.position());
      if (place == positions.end() || *place != ended.position()) continue;
      *entries[place - positions.begin()] = std::move(ended);
    }
    if (!result->entries().empty() || must_cancel()) {
      NoteProgress();
    } else if (result->suspend() && MaySuspend()) {
      co_return EndWith(Suspension());
    } else {
      co_await Sleep(pause);
      pause = std::min(pause * 2, kLongestPause);
    }
  }
}

bool Workflow::MaySuspend() const {
  if (busy_ > 0 || host_.Calling()) return false;
  return Since(progressed_ns_) >= kPatience || !host_.MayBeWorking();
}

v1::Outcome Workflow::Suspension() const {
  size_t total = 0;
  for (const std::vector<uint32_t>* positions : waits_) total += positions->size();
  const size_t each =
      total <= kMaxPositions ? total : std::max<size_t>(kMaxPositions / waits_.size(), 1);
  v1::Outcome outcome;
  for (const std::vector<uint32_t>* positions : waits_) {
    FillWait(*positions, each, *outcome.mutable_suspension()->add_waits());
  }
  return outcome;
}

Task<absl::Status> Workflow::SleepFor(std::string_view name, absl::Duration duration,
                                      const EntryOptions& options) {
  return Guard(RunSleep(PointFor(v1::ENTRY_TYPE_SLEEP, name, options),
                        NewEntryOf(v1::ENTRY_TYPE_SLEEP, std::min(duration, kLongestSleep))));
}

Task<absl::Status> Workflow::SleepUntil(std::string_view name, absl::Time time,
                                        const EntryOptions& options) {
  if (time == absl::InfiniteFuture()) return SleepFor(name, kLongestSleep, options);
  v1::NewEntry fresh = NewEntryOf(v1::ENTRY_TYPE_SLEEP);
  SetTime(*fresh.mutable_at(), Micros(time - absl::UnixEpoch()));
  return Guard(RunSleep(PointFor(v1::ENTRY_TYPE_SLEEP, name, options), std::move(fresh)));
}

Task<absl::Status> Workflow::RunSleep(Point point, v1::NewEntry fresh) {
  const absl::StatusOr<v1::Entry> entry = co_await Settle(point, std::move(fresh));
  co_return entry.status();
}

Task<Result> Workflow::Receive(std::string_view name, absl::Duration timeout,
                               const EntryOptions& options) {
  return Guard(RunReceive(PointFor(v1::ENTRY_TYPE_RECEIVE, name, options),
                          NewEntryOf(v1::ENTRY_TYPE_RECEIVE, timeout)));
}

Task<Result> Workflow::RunReceive(Point point, v1::NewEntry fresh) {
  absl::StatusOr<v1::Entry> entry = co_await Settle(point, std::move(fresh));
  if (!entry.ok()) co_return entry.status();
  if (entry->status() == v1::ENTRY_STATUS_SUCCEEDED) co_return std::move(*entry->mutable_result());
  co_return Raise(ReceiveTimeoutError(point.Describe() + " timed out"), {entry->position()});
}

Task<absl::Status> Workflow::SendSignal(std::string_view job_id, std::string_view name,
                                        std::string_view payload, const EntryOptions& options) {
  v1::NewEntry fresh = NewEntryOf(v1::ENTRY_TYPE_SIGNAL);
  fresh.set_to(Printable(job_id));
  fresh.set_payload(std::string(payload));
  return Guard(RunSendSignal(PointFor(v1::ENTRY_TYPE_SIGNAL, name, options), std::move(fresh)));
}

Task<absl::Status> Workflow::RunSendSignal(Point point, v1::NewEntry fresh) {
  const absl::StatusOr<v1::Entry> entry = co_await Settle(point, std::move(fresh));
  if (!entry.ok() || entry->status() == v1::ENTRY_STATUS_SUCCEEDED) co_return entry.status();
  co_return Raise(Permanent(absl::StrCat(point.Describe(), " was refused: ", entry->error())),
                  {entry->position()});
}

}  // namespace gyre::replay
