#include "tests/simulation/probes.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {
namespace {

// The longest that a quick job keeps a permit, with all of its messages and commits.
constexpr int64_t kTurnaroundNs = 20 * kMs;
// The same for a job that is due to start, with the interval of the slowest rate that it can meet.
constexpr int64_t kPromptNs = 80 * kMs;

}  // namespace

void Probes::Run() {
  std::vector<v1::Limit> rates;
  for (const auto& [key, versions] : referee_.settings()) {
    const Setting* const setting = referee_.Current(key);
    if (setting == nullptr) continue;
    const v1::Limit& limit = setting->limit;
    if (limit.group() == kHeldGroup || limit.group() == kSlowGroup) continue;
    if (limit.has_concurrency()) FillConcurrency(limit);
    if (limit.has_rate()) rates.push_back(limit);
  }
  if (!rates.empty()) SustainRate(world_.OneOf(rates));
  // Rates start again only a while after the last fault, and the next two measure time.
  Batch warming;
  for (const char* kind : kTenantKinds) {
    for (const char* group : kGroups) {
      warming.push_back(&client_.Submit(JobOf(kind, group), Conduct::kQuick));
    }
  }
  Finish(warming);
  world_.OneIn(2) ? OutlastMaxWait() : SnoozeGroup();
}

void Probes::FillConcurrency(const v1::Limit& limit) {
  std::vector<v1::JobSpec> lines = {JobUnder(limit)};
  if (limit.each_group()) {
    lines.push_back(JobOf(lines[0].kind(), lines[0].group().empty() ? kGroups[1] : ""));
  }
  tenants_.lets_go = false;
  Batch batch;
  for (const v1::JobSpec& job : lines) {
    for (uint32_t i = 0; i <= limit.concurrency(); ++i) {
      batch.push_back(&client_.Submit(job, Conduct::kStays));
    }
  }
  // Where limits overlap, another may be full first.
  const auto is_full = [this](const v1::JobSpec& job) {
    return std::ranges::any_of(LimitsOn(job), [&](const Setting* each) {
      return each->limit.has_concurrency() &&
             referee_.Leases(*each, job) + referee_.Handlers(*each, job) >=
                 each->limit.concurrency();
    });
  };
  if (!run_until_([&] { return std::ranges::all_of(lines, is_full); })) {
    Violation("a permit was lost: jobs wait, and do not fill " + limit.ShortDebugString());
  }
  // For the one too many to start, if it is going to.
  RunFor(kTurnaroundNs);
  tenants_.lets_go = true;
  Finish(batch);
}

void Probes::SustainRate(const v1::Limit& limit) {
  const v1::JobSpec job = JobUnder(limit);
  int64_t interval_ns = 0;
  int64_t least_interval_ns = 0;
  for (const Setting* each : LimitsOn(job)) {
    const v1::Limit& other = each->limit;
    if (other.has_rate()) interval_ns = std::max(interval_ns, IntervalNs(other.rate()));
    if (other.has_concurrency()) {
      least_interval_ns = std::max(least_interval_ns, kTurnaroundNs / other.concurrency());
    }
  }
  if (interval_ns < least_interval_ns) return;

  // The backlog is in one partition. Kernels that have a job only now and then must not take
  // permits which they have no use for.
  const Partition partition = world_.Below(kPartitionsInUse);
  const int strays = world_.OneIn(2) ? 0 : 2;
  // The first ones have the burst, and leave the last ones a second.
  constexpr size_t kFirstOnes = 12;
  const size_t count = kFirstOnes + 1000 * kMs / interval_ns;
  Batch batch;
  run_until_([&] {
    if (client_.open().size() < kMaxBacklog / 2) {
      for (int i = 0; i < 8; ++i) {
        const auto place = i < strays ? std::nullopt : std::optional(partition);
        batch.push_back(&client_.Submit(job, Conduct::kQuick, place));
      }
    }
    return batch.size() > count;
  });
  Finish(batch);
  std::vector<int64_t> starts_ns;
  for (const TenantSubmission* each : batch) starts_ns.push_back(StartNs(*each));
  std::ranges::sort(starts_ns);
  const int64_t took_ns = starts_ns.back() - starts_ns[kFirstOnes];
  const int64_t allowed = static_cast<int64_t>(starts_ns.size() - 1 - kFirstOnes);
  if (allowed * interval_ns * 100 >= took_ns * 95) return;
  Violation(absl::StrCat("a rate was wasted: ", allowed, " starts took ", InMs(took_ns), " under ",
                         limit.ShortDebugString()));
}

void Probes::OutlastMaxWait() {
  constexpr int64_t kWindowNs = 60 * kMs;
  constexpr int64_t kMaxWaitNs = 150 * kMs;
  const v1::JobSpec job =
      client_.Debounced(world_.OneOf(kTenantKinds), cluster_.AnyGroup(), kWindowNs, kMaxWaitNs);
  Batch batch;
  while (batch.empty() || world_.now_ns() < batch[0]->sent_ns + kMaxWaitNs + kPromptNs) {
    batch.push_back(&client_.Submit(job, Conduct::kQuick));
    RunFor(kWindowNs / 2);
  }
  Finish(batch);
  const int64_t waited_ns = StartNs(*batch[0]) - batch[0]->sent_ns;
  if (waited_ns < kMaxWaitNs || waited_ns > kMaxWaitNs + kPromptNs) {
    Violation(absl::StrCat("a job with a longest wait of ", InMs(kMaxWaitNs), " started after ",
                           InMs(waited_ns)));
  }
}

void Probes::SnoozeGroup() {
  const TenantSubmission& snoozer =
      client_.Submit(JobOf(world_.OneOf(kTenantKinds), kGroups[1]), Conduct::kSnoozesItsGroup);
  if (!run_until_([&] { return snoozer.id != 0 && ledger_.job(snoozer.id).progress.snoozed(); })) {
    Violation("a snooze never reached the disk");
  }
  RunFor(kPromptNs);
  Batch batch = {&snoozer};
  for (const char* kind : kTenantKinds) {
    for (const char* group : {kGroups[1], kGroups[2]}) {
      batch.push_back(&client_.Submit(JobOf(kind, group), Conduct::kQuick));
    }
  }
  Finish(batch);
  for (const TenantSubmission* each : batch | std::views::drop(1)) {
    const bool waited = StartNs(*each) >= StartNs(snoozer) + kLongSnoozeNs;
    if (waited == (each->spec.group() == snoozer.spec.group())) continue;
    Violation(ledger_.job(each->id).name() +
              (waited ? " waited for another group's snooze" : " started in its group's snooze"));
  }
}

std::vector<const Setting*> Probes::LimitsOn(const v1::JobSpec& job) const {
  std::vector<const Setting*> limits;
  for (const auto& [key, versions] : referee_.settings()) {
    const Setting* const setting = referee_.Current(key);
    if (setting != nullptr && setting->Matches(job)) limits.push_back(setting);
  }
  return limits;
}

v1::JobSpec Probes::JobUnder(const v1::Limit& limit) const {
  return JobOf(limit.kinds(0), limit.has_group() ? limit.group() : cluster_.AnyGroup());
}

bool Probes::HasFinished(const TenantSubmission* submission) const {
  return submission->id != 0 && ledger_.job(submission->id).finished();
}

int64_t Probes::StartNs(const TenantSubmission& submission) const {
  return referee_.StartsOf(submission.id).at(0).at_ns;
}

void Probes::Finish(const Batch& batch) {
  for (const TenantSubmission* each : batch) {
    if (run_until_([&] { return HasFinished(each); })) continue;
    Violation("submission " + each->spec.ShortDebugString() + " never finished");
  }
}

void Probes::RunFor(int64_t time_ns) {
  run_until_([this, end_ns = world_.now_ns() + time_ns] { return world_.now_ns() >= end_ns; });
}

}  // namespace gyre::simulation
