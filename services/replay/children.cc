// A workflow's children, and races.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "services/replay/new_entries.h"
#include "services/replay/workflow.h"

namespace gyre::replay {
namespace {

std::vector<uint32_t> PositionsOf(std::span<const ChildJob> children) {
  std::vector<uint32_t> positions;
  positions.reserve(children.size());
  for (const ChildJob& child : children) positions.push_back(child.position);
  return positions;
}

// Null if nothing does.
const char* WhatDiffers(const v1::Entry& entry, const v1::JobSpec& job) {
  if (entry.kind() != job.kind()) return "kind";
  if (entry.key() != job.key()) return "key";
  return entry.payload_digest() != Digest(job.payload()) ? "payload" : nullptr;
}

absl::Status ErrorOf(const v1::Entry& child) {
  const bool cancelled = child.status() == v1::ENTRY_STATUS_CANCELLED;
  return Permanent(absl::StrCat("the child ", child.kind(),
                                child.job().empty() ? "" : absl::StrCat(", job ", child.job(), ","),
                                cancelled ? " was cancelled" : " failed: " + child.error()));
}

}  // namespace

Task<absl::StatusOr<ChildJob>> Workflow::Spawn(v1::JobSpec job, const SpawnOptions& options) {
  Point point = options.name.empty() ? Point{.verb = "spawn", .name = job.kind(), .exempt = true}
                                     : PointFor(v1::ENTRY_TYPE_CHILD, options.name,
                                                {.was = options.was, .added = options.added});
  v1::NewEntry fresh = NewEntryOf(v1::ENTRY_TYPE_CHILD);
  *fresh.mutable_job() = std::move(job);
  fresh.set_detached(options.detach);
  return Guard(RunSpawn(std::move(point), std::move(fresh)));
}

Task<absl::StatusOr<ChildJob>> Workflow::RunSpawn(Point point, v1::NewEntry fresh) {
  Found found = co_await MatchChild(point, fresh.job());
  if (!found.ok()) co_return found.status();
  if (!found->has_value()) {
    const absl::Status admitted = co_await Admit(point, /*waits=*/false);
    if (!admitted.ok()) co_return admitted;
    absl::StatusOr<v1::Entry> recorded = co_await Record(point, std::move(fresh));
    if (!recorded.ok()) co_return recorded.status();
    found->emplace(*std::move(recorded));
  }
  ChildJob child = {.id = (*found)->job(), .position = (*found)->position()};
  children_[child.position] = {.entry = std::move(**found), .exempt = point.exempt};
  co_return child;
}

Task<Workflow::Found> Workflow::MatchChild(Point& point, const v1::JobSpec& job) {
  if (point.verb == TypeName(v1::ENTRY_TYPE_CHILD)) {
    Found found = co_await Match(v1::ENTRY_TYPE_CHILD, point);
    const char* const differs =
        found.ok() && found->has_value() ? WhatDiffers(**found, job) : nullptr;
    if (differs == nullptr) co_return found;
    co_return EndWithMismatch(absl::StrCat("it spawns ", point.Describe(), " with another ",
                                           differs, " than that of ", PointOf(**found).Describe(),
                                           ", which is entry ", (*found)->position()));
  }
  ++begun_;
  if (absl::Status cancelled = Count(point); !cancelled.ok()) co_return cancelled;
  if (options_.history.entries() == 0) co_return std::nullopt;
  const std::optional<std::string> digest = Digest(job.payload());
  std::optional<v1::Entry> entry = unmatched_.TakeChild(job.kind(), job.key(), digest);
  while (!entry.has_value() && !read_all()) {
    const absl::Status read = co_await ReadNextPage();
    if (!read.ok()) co_return read;
    entry = unmatched_.TakeChild(job.kind(), job.key(), digest);
  }
  if (!entry.has_value()) entry = unmatched_.TakeChild(job.kind(), job.key(), std::nullopt);
  NoteProgress();
  co_return entry;
}

absl::Status Workflow::CheckChildren(std::span<const uint32_t> positions) const {
  const auto known = [this](uint32_t position) { return children_.contains(position); };
  if (std::ranges::all_of(positions, known)) return absl::OkStatus();
  return Permanent("a ChildJob did not come from this attempt's Spawn");
}

Task<absl::Status> Workflow::AwaitChildren(const std::vector<uint32_t>& positions) {
  if (absl::Status known = CheckChildren(positions); !known.ok() || positions.empty()) {
    co_return known;
  }
  Point point = {.verb = "wait", .name = absl::StrCat(positions.front()), .exempt = true};
  if (absl::Status cancelled = Count(point); !cancelled.ok()) co_return cancelled;
  std::vector<v1::Entry*> pending;
  for (const uint32_t position : positions) {
    Spawned& child = children_.at(position);
    if (child.entry.status() != v1::ENTRY_STATUS_PENDING) continue;
    pending.push_back(&child.entry);
    point.exempt = point.exempt && child.exempt;
  }
  const absl::Status ended = co_await Await(point, std::move(pending));
  if (!ended.ok() || !must_cancel()) co_return ended;
  // Cancelling reaches the children too, and the handler must not take that for their failure.
  co_return co_await Admit(point, /*waits=*/false);
}

Task<Result> Workflow::TakeResult(uint32_t position) {
  Spawned& child = children_.at(position);
  if (child.entry.status() != v1::ENTRY_STATUS_SUCCEEDED) {
    co_return Raise(ErrorOf(child.entry), {position});
  }
  if (!std::exchange(child.given, true)) co_return std::exchange(*child.entry.mutable_result(), {});
  absl::StatusOr<v1::OperationResult> page = co_await Read(position);
  if (!page.ok()) co_return page.status();
  co_return std::move(*page->mutable_entries(0)->mutable_result());
}

Task<Result> Workflow::Join(const ChildJob& child) { return Guard(RunJoin(child.position)); }

Task<Result> Workflow::RunJoin(uint32_t position) {
  const std::vector<uint32_t> positions = {position};
  const absl::Status ended = co_await AwaitChildren(positions);
  if (!ended.ok()) co_return ended;
  co_return co_await TakeResult(position);
}

Task<absl::StatusOr<std::vector<std::string>>> Workflow::JoinAll(
    std::span<const ChildJob> children) {
  return Guard(RunJoinAll(PositionsOf(children)));
}

Task<absl::StatusOr<std::vector<std::string>>> Workflow::RunJoinAll(
    std::vector<uint32_t> positions) {
  const absl::Status ended = co_await AwaitChildren(positions);
  if (!ended.ok()) co_return ended;
  std::vector<uint32_t> failed = positions;
  std::erase_if(failed, [this](uint32_t position) {
    return children_.at(position).entry.status() == v1::ENTRY_STATUS_SUCCEEDED;
  });
  if (!failed.empty()) co_return Raise(ErrorOf(children_.at(failed.front()).entry), failed);
  std::vector<std::string> results;
  results.reserve(positions.size());
  for (const uint32_t position : positions) {
    Result result = co_await TakeResult(position);
    if (!result.ok()) co_return result.status();
    results.push_back(*std::move(result));
  }
  co_return results;
}

Task<absl::Status> Workflow::CancelChild(const ChildJob& child) {
  return Guard(RunCancelChild(child.position));
}

Task<absl::Status> Workflow::RunCancelChild(uint32_t position) {
  if (absl::Status known = CheckChildren({&position, 1}); !known.ok()) co_return known;
  if (children_.at(position).entry.status() != v1::ENTRY_STATUS_PENDING) co_return absl::OkStatus();
  v1::Operation operation;
  operation.set_cancel_child(position);
  const absl::StatusOr<v1::OperationResult> result = co_await Send(std::move(operation));
  co_return result.status();
}

Task<absl::StatusOr<RaceWinner>> Workflow::First(std::string_view name,
                                                 const RaceEntrants& entrants,
                                                 const EntryOptions& options) {
  v1::NewEntry fresh = NewEntryOf(v1::ENTRY_TYPE_FIRST, entrants.timeout);
  for (const ChildJob& child : entrants.children) fresh.add_children(child.position);
  for (const std::string& signal : entrants.signals) fresh.add_signals(signal);
  return Guard(RunFirst(PointFor(v1::ENTRY_TYPE_FIRST, name, options), std::move(fresh)));
}

Task<absl::StatusOr<RaceWinner>> Workflow::RunFirst(Point point, v1::NewEntry fresh) {
  const std::vector<uint32_t> children(fresh.children().begin(), fresh.children().end());
  absl::Status valid = CheckChildren(children);
  for (const std::string& signal : fresh.signals()) valid.Update(CheckEntryName("signal", signal));
  if (children.empty() && fresh.signals().empty() && !fresh.has_delay()) {
    valid = Permanent(point.Describe() + " has no child, signal or timeout to wait for");
  }
  if (!valid.ok()) co_return valid;

  absl::StatusOr<v1::Entry> entry = co_await Settle(point, std::move(fresh));
  if (!entry.ok()) co_return entry.status();
  RaceWinner winner;
  if (entry->winner_case() != v1::Entry::kChild) {
    winner.signal = entry->signal();
    winner.result = std::move(*entry->mutable_result());
    co_return winner;
  }
  const auto place = std::ranges::find(children, entry->child());
  if (place == children.end()) {
    co_return EndWithMismatch(absl::StrCat(point.Describe(), " was won by the child at entry ",
                                           entry->child(), ", which it no longer waits for"));
  }
  winner.child = place - children.begin();
  const std::vector<uint32_t> positions = {*place};
  const absl::Status ended = co_await AwaitChildren(positions);
  if (!ended.ok()) co_return ended;
  winner.result = co_await TakeResult(*place);
  co_return winner;
}

}  // namespace gyre::replay
