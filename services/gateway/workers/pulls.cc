#include "services/gateway/workers/pulls.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <tuple>
#include <utility>

namespace gyre {

// It may outlive its worker and its source.
struct Pull {
  explicit Pull(Loop& loop) : started_ns(loop.NowNs()), deadline(loop) {}

  uint64_t ticket = 0;
  Registration* worker = nullptr;
  std::weak_ptr<Source> source;
  std::string kind;
  uint64_t member = 0;
  int slots = 0;
  bool suspects = false;
  bool isolated = false;
  // At its kernel, for a job. Otherwise its answer is due.
  bool waiting = false;
  int floor = INT_MIN;
  bool recalled = false;
  bool overdue = false;
  const int64_t started_ns;
  Timer deadline;
  std::optional<Requester> requester;
};

namespace {

constexpr int kMaxSlotsPerPull = 256;
constexpr size_t kMaxPullsPerWorker = 16;
constexpr size_t kMaxRecalls = 256;

// A kernel that has jobs would have answered by now.
constexpr int64_t kStaleNs = 200'000'000;
constexpr absl::Duration kReviewEvery = absl::Milliseconds(100);
// After this a member is taken to be blocked.
constexpr absl::Duration kPullTimeout = absl::Milliseconds(750);
// For a source that gave nothing, so that it is not asked in a spin.
constexpr absl::Duration kPauseAfterFalseAlarm = absl::Milliseconds(2);

constexpr uint64_t kRecallTag = 1;

// One pull at a time may bring suspects.
bool TakesSuspect(const Registration& worker, const Source& source) {
  return source.share != 0 && std::ranges::none_of(worker.pulls, &Pull::suspects) &&
         worker.consumer->occupancy().Fits(source.share);
}

// Things may have changed since the pull.
bool CanTake(Consumer& consumer, const Leased& leased) {
  const Occupancy& occupancy = consumer.occupancy();
  if (consumer.room() <= 0 || occupancy.isolated()) return false;
  return leased.isolate_us != 0 ? occupancy.running() == 0 : occupancy.Fits(leased.share);
}

int ShareOut(int slots, size_t among) {
  const int count = static_cast<int>(among);
  return std::min((slots + count - 1) / count, kMaxSlotsPerPull);
}

bool AnyPull(const Pull&) { return true; }

}  // namespace

Pulls::Pulls(Service& broker, Router& router, Offers& offers, uint64_t incarnation,
             absl::AnyInvocable<void(std::vector<LeaseKey>)> hand_back)
    : broker_(broker),
      router_(router),
      offers_(offers),
      incarnation_(incarnation),
      hand_back_(std::move(hand_back)) {}

Pulls::~Pulls() = default;

void Pulls::Wake(Registration& worker) {
  if (!worker.linked()) woken_workers_.PushBack(worker);
  broker_.Soon(*this);
}

void Pulls::Wake(ServedKind& kind) {
  if (!kind.linked()) woken_kinds_.PushBack(kind);
  broker_.Soon(*this);
}

void Pulls::Leave(Registration& worker) {
  Recall(worker, AnyPull);
  for (Pull* pull : worker.pulls) pull->worker = nullptr;
  for (Pull* pull : worker.overdue_pulls) pull->worker = nullptr;
}

bool Pulls::idle() const {
  return std::ranges::all_of(pulls_, [](const auto& pull) { return pull.second->overdue; });
}

void Pulls::Run() {
  // Kinds first, or a worker that has just been served would get in ahead of those that wait.
  while (!woken_kinds_.empty()) Serve(woken_kinds_.PopFront());
  while (!woken_workers_.empty()) Feed(woken_workers_.PopFront());
}

void Pulls::Serve(ServedKind& kind) {
  const int64_t stale_ns = broker_.loop().NowNs() - kStaleNs;
  const auto is_stranded = [stale_ns](const Pull& pull) {
    const std::shared_ptr<Source> source = pull.source.lock();
    return source == nullptr || !source->jobs || pull.started_ns < stale_ns;
  };
  size_t recalls = 0;
  for (Registration* worker : kind.workers) {
    if (worker->free_slots() > 0 || kind.with_isolated > 0 || worker->id == kind.emptying) {
      Feed(*worker);
    }
    if (kind.with_jobs == 0 || recalls == kind.recalls || worker->pulls.empty()) continue;
    const bool wanted = std::ranges::any_of(
        kind.sources, [&](const auto& source) { return HasJobsFor(*source.second, *worker); });
    if (wanted && Recall(*worker, is_stranded)) ++recalls;
  }
  std::rotate(kind.workers.begin(), kind.workers.begin() + 1, kind.workers.end());
  if (kind.with_jobs == 0 && kind.with_isolated == 0) {
    kind.recalls = 1;
    return kind.review.Stop();
  }
  if (recalls == kind.recalls) kind.recalls = std::min(2 * recalls, kMaxRecalls);
  kind.review.Start(kReviewEvery, [this, &kind] { Wake(kind); });
}

bool Pulls::CanAsk(const Source& source) const {
  return source.offer.has_value() && !source.pause.active() && !overdue_.contains(source.member);
}

bool Pulls::HasJobsFor(const Source& source, const Registration& worker) const {
  return (source.jobs || TakesSuspect(worker, source)) && CanAsk(source) &&
         !router_.IsBlocked(source.member);
}

void Pulls::Feed(Registration& worker) {
  if (worker.free_slots() < 0) Recall(worker, AnyPull);
  if (worker.consumer->room() <= 0) return worker.consumer->occupancy().SetEmptying(false);
  if (FeedIsolated(worker)) {
    Recall(worker, AnyPull);
    return;
  }
  PullWhereJobsAre(worker);
  WaitAtIdle(worker);
}

bool Pulls::FeedIsolated(Registration& worker) {
  Occupancy& occupancy = worker.consumer->occupancy();
  if (occupancy.isolated() || std::ranges::any_of(worker.pulls, &Pull::isolated)) return true;
  bool empty_it = false;
  for (ServedKind* kind : worker.kinds) {
    if (kind->with_isolated == 0) continue;
    const auto source = std::ranges::find_if(kind->sources, [this](const auto& each) {
      return each.second->isolated && !each.second->pulling_isolated && CanAsk(*each.second);
    });
    if (source == kind->sources.end()) continue;
    if (occupancy.running() == 0 && worker.pulls.empty()) {
      occupancy.SetEmptying(false);
      Start(worker, source->second, 1, Want::kIsolated);
      return true;
    }
    // One worker at a time makes room, and the others go on. One that is idle need not wait.
    const bool other_is_emptying =
        std::ranges::any_of(kind->workers, [&](const Registration* other) {
          return other != &worker && other->id == kind->emptying &&
                 other->consumer->occupancy().emptying();
        });
    if (occupancy.running() > 0 && (!occupancy.may_empty() || other_is_emptying)) continue;
    if (!other_is_emptying) kind->emptying = worker.id;
    empty_it = true;
  }
  occupancy.SetEmptying(empty_it);
  return empty_it;
}

Sources Pulls::SourcesWithJobs(const ServedKind& kind, const Registration& worker) const {
  Sources sources;
  for (const auto& [member, source] : kind.sources) {
    if (HasJobsFor(*source, worker)) sources.push_back(source);
  }
  std::ranges::rotate(sources,
                      std::ranges::upper_bound(sources, kind.last_pulled, {}, &Source::member));
  return sources;
}

void Pulls::PullWhereJobsAre(Registration& worker) {
  if (worker.free_slots() <= 0) return;
  // Kinds take turns, and within each its sources do.
  std::vector<std::pair<size_t, Sources>> kinds;
  size_t source_count = 0;
  for (size_t count = 0; count < worker.kinds.size(); ++count) {
    const size_t index = (worker.next_kind + count) % worker.kinds.size();
    if (worker.kinds[index]->with_jobs == 0) continue;
    Sources sources = SourcesWithJobs(*worker.kinds[index], worker);
    KeepNeediest(sources, [&worker](const Source& source) { return TakesSuspect(worker, source); });
    source_count += sources.size();
    if (!sources.empty()) kinds.emplace_back(index, std::move(sources));
  }
  if (source_count == 0) return;
  const int share = ShareOut(worker.free_slots(), source_count);
  for (size_t turn = 0; worker.free_slots() > 0 && worker.pulls.size() < kMaxPullsPerWorker;
       ++turn) {
    const auto& [index, sources] = kinds[turn % kinds.size()];
    const std::shared_ptr<Source>& source = sources[turn / kinds.size() % sources.size()];
    const bool suspects = TakesSuspect(worker, *source);
    // It had only suspects, and another pull has been sent for those.
    if (!suspects && !source->jobs) return Wake(worker);
    worker.next_kind = (index + 1) % worker.kinds.size();
    source->kind.last_pulled = source->member;
    Start(worker, source, std::min(share, worker.free_slots()),
          suspects ? Want::kSuspects : Want::kAny);
  }
}

void Pulls::WaitAtIdle(Registration& worker) {
  // Half of its pulls are kept for sources that come to have jobs.
  const auto has_room = [&worker] {
    return worker.free_slots() > 0 && worker.pulls.size() < kMaxPullsPerWorker / 2;
  };
  if (!has_room()) return;
  std::vector<std::shared_ptr<Source>> sources;
  for (const ServedKind* kind : worker.kinds) {
    for (const auto& [member, source] : kind->sources) {
      const auto waits_there = [&there = source](const Pull* pull) {
        return pull->source.lock() == there;
      };
      if (CanAsk(*source) && std::ranges::none_of(worker.pulls, waits_there))
        sources.push_back(source);
    }
  }
  if (sources.empty()) return;
  const std::shared_ptr<Source> last = worker.last_source.lock();
  std::ranges::stable_sort(sources, {}, [&last](const std::shared_ptr<Source>& source) {
    return std::tuple(source != last, source->waiting_pulls);
  });
  const int share = ShareOut(worker.free_slots(), sources.size());
  for (const std::shared_ptr<Source>& source : sources) {
    if (has_room()) Start(worker, source, std::min(share, worker.free_slots()), Want::kAny);
  }
}

void Pulls::Start(Registration& worker, const std::shared_ptr<Source>& source, int slots,
                  Want want) {
  const uint64_t ticket = ++last_ticket_;
  Pull& pull = *(pulls_[ticket] = std::make_unique<Pull>(broker_.loop()));
  pull.ticket = ticket;
  pull.worker = &worker;
  pull.source = source;
  pull.kind = source->kind.name;
  pull.member = source->member;
  pull.slots = slots;
  pull.suspects = want == Want::kSuspects;
  pull.isolated = want == Want::kIsolated;
  // With a floor it could wait while the source had jobs, and the others had run out.
  const std::optional<int> floor = pull.isolated || !source->has_less_urgent
                                       ? std::nullopt
                                       : FloorFor(*source, SourcesWithJobs(source->kind, worker));
  pull.waiting = want == Want::kAny && !floor.has_value();
  pull.floor = floor.value_or(INT_MIN);
  worker.pulls.push_back(&pull);
  worker.promised_slots += slots;
  source->pulling_isolated |= pull.isolated;

  internal::Request request;
  internal::Pull& asked = *request.mutable_pull();
  asked.set_kind(pull.kind);
  asked.set_slots(slots);
  asked.set_suspect(pull.suspects);
  asked.set_shares_taken(worker.consumer->occupancy().shares_taken());
  asked.set_isolated(pull.isolated);
  asked.set_calls_only(worker.consumer->WantsCallsOnly(pull.kind));
  asked.set_workflows(source->kind.workflows);
  asked.set_group(source->kind.group);
  asked.set_incarnation(incarnation_);
  if (floor.has_value()) asked.set_least_priority(pull.floor);
  if (pull.waiting) {
    asked.set_ticket(ticket);
    ++source->waiting_pulls;
  } else {
    StartDeadline(pull);
  }
  pull.requester.emplace(broker_, router_, [this, ticket](Answer& answer) {
    if (answer.tag != kRecallTag) OnAnswer(ticket, answer.reply);
  });
  pull.requester->SendTo(pull.member, 0, std::move(request));
}

bool Pulls::Recall(Registration& worker, absl::FunctionRef<bool(const Pull&)> chosen) {
  bool any = false;
  for (Pull* pull : worker.pulls) {
    if (!pull->waiting || pull->recalled || !chosen(*pull)) continue;
    any = pull->recalled = true;
    internal::Request request;
    request.mutable_recall()->set_kind(pull->kind);
    request.mutable_recall()->set_ticket(pull->ticket);
    pull->requester->SendTo(pull->member, kRecallTag, std::move(request));
    StartDeadline(*pull);
  }
  return any;
}

void Pulls::StartDeadline(Pull& pull) {
  pull.deadline.Start(router_.IsBlocked(pull.member) ? absl::ZeroDuration() : kPullTimeout,
                      [this, &pull] {
                        GiveSlotsBack(pull);
                        pull.overdue = true;
                        if (pull.worker != nullptr) pull.worker->overdue_pulls.push_back(&pull);
                        ++overdue_[pull.member];
                      });
}

void Pulls::GiveSlotsBack(Pull& pull) {
  if (pull.worker == nullptr) return;
  Wake(*pull.worker);
  std::erase(pull.worker->overdue_pulls, &pull);
  if (std::erase(pull.worker->pulls, &pull) > 0) pull.worker->promised_slots -= pull.slots;
}

void Pulls::OnAnswer(uint64_t ticket, Reply& reply) {
  const std::unique_ptr<Pull> pull = std::move(pulls_.extract(ticket).mapped());
  GiveSlotsBack(*pull);
  if (pull->overdue && --overdue_[pull->member] == 0) overdue_.erase(pull->member);
  TakeLeases(*pull, reply.leased);

  const std::shared_ptr<Source> source = pull->source.lock();
  if (source == nullptr) return;
  if (pull->waiting) --source->waiting_pulls;
  if (pull->isolated) source->pulling_isolated = false;
  // Without an offer, nothing would say when its supply had ceased to be true.
  if (!source->offer.has_value()) return;
  const internal::Supply& supply = reply.head.supply();
  const bool is_news = source->jobs || supply.jobs() || source->share != 0 || supply.share() != 0 ||
                       source->isolated || supply.isolated() || pull->overdue;
  if (reply.head.has_supply() && is_news) offers_.SetSupply(*source, supply);
  const bool is_stale = broker_.loop().NowNs() - pull->started_ns >= kStaleNs;
  if (!reply.leased.empty() || !supply.jobs() || is_stale) {
    source->stalled = reply.leased.empty() && supply.jobs();
  }
  // Its urgent jobs may just have gone to others.
  const bool is_explained = supply.jobs() && supply.priority() < pull->floor;
  if (reply.leased.empty() && !pull->recalled && !is_explained) {
    source->pause.Start(kPauseAfterFalseAlarm, [this, &kind = source->kind] { Wake(kind); });
  }
}

void Pulls::TakeLeases(const Pull& pull, std::vector<Leased>& leases) {
  std::vector<LeaseKey> unwanted;
  for (Leased& leased : leases) {
    if (pull.worker != nullptr && CanTake(*pull.worker->consumer, leased)) {
      pull.worker->consumer->Assign(std::move(leased));
    } else {
      unwanted.push_back(leased.lease);
    }
  }
  if (unwanted.size() < leases.size()) pull.worker->last_source = pull.source;
  if (!unwanted.empty()) hand_back_(std::move(unwanted));
}

}  // namespace gyre
