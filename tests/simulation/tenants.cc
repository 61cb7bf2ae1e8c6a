#include "tests/simulation/tenants.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "services/protocol/times.h"

namespace gyre::simulation {
namespace {

void Require(bool holds, const StoredJob& job, const char* what) {
  if (!holds) Violation(absl::StrCat(job.name(), " ", what));
}

int64_t Ns(const google::protobuf::Duration& duration) {
  return absl::ToInt64Nanoseconds(ToDuration(duration));
}

bool IsTenants(const v1::JobSpec& job) {
  return job.kind() == kTenantKinds[0] || job.kind() == kTenantKinds[1];
}

bool MayMerge(const v1::JobSpec& one, const v1::JobSpec& other) {
  return one.has_debounce() && one.debounce().key() == other.debounce().key() &&
         one.kind() == other.kind() && one.key() == other.key() && one.group() == other.group();
}

v1::Failure SnoozeOf(v1::SnoozeScope scope, int64_t time_ns) {
  v1::Failure failure;
  failure.set_snooze(scope);
  SetDuration(*failure.mutable_retry_after(), absl::Nanoseconds(time_ns));
  return failure;
}

}  // namespace

TenantAttempt Tenants::Begin(const std::string& id, std::string_view payload) {
  size_t place = 0;
  if (!absl::SimpleAtoi(std::string(payload), &place))
    Violation("job " + id + " has a payload of nobody's");
  const TenantSubmission& submission = submissions.at(place);
  Seen& seen = seen_[ParseJobId(id).value_or(0)];
  seen.payloads.emplace(payload);
  TenantAttempt attempt{.stays = submission.conduct == Conduct::kStays};
  if (submission.conduct == Conduct::kSnoozesItsGroup && seen.snoozes == 0) {
    attempt.failure = SnoozeOf(v1::SNOOZE_SCOPE_GROUP, kLongSnoozeNs);
  }
  if (submission.conduct == Conduct::kOrdinary) {
    attempt.takes_ns = world_.Below(!world_.calm && world_.OneIn(2) ? 60 * kMs : 3 * kMs);
    if (!world_.calm && world_.OneIn(8)) attempt.failure.emplace().set_error("not this time");
    // An attempt that times out is charged, whatever it was going to say.
    if (!world_.calm && world_.OneIn(8) && !submission.spec.has_timeout()) {
      const auto wider = world_.OneIn(2) ? v1::SNOOZE_SCOPE_GROUP : v1::SNOOZE_SCOPE_KIND;
      attempt.failure = SnoozeOf(world_.OneIn(4) ? wider : v1::SNOOZE_SCOPE_JOB, kSnoozeNs);
    }
  }
  if (attempt.failure.has_value() && attempt.failure->has_retry_after()) ++seen.snoozes;
  return attempt;
}

void Tenants::Watch() {
  std::vector<const StoredJob*> unstarted;
  for (const JobId id : ledger_.unfinished()) {
    const StoredJob& job = ledger_.job(id);
    // A handler may start again before its snooze is on disk.
    if (job.progress.snoozed() && job.progress.status() == v1::JOB_STATUS_RETRYING &&
        job.spec.kind() == kTenantKinds[0]) {
      seen_[id].snoozed_after.insert(referee_.StartsOf(id).size());
    }
    if (!job.spec.has_debounce() || job.begun_at != 0 || job.progress.started()) continue;
    for (const StoredJob* other : unstarted) {
      Require(!MayMerge(job.spec, other->spec), job, "was not merged into a job that waited");
    }
    // One that is past its deadline takes no more, even before it has failed.
    if (!job.spec.has_expire_after()) unstarted.push_back(&job);
  }
}

void Tenants::Check() const {
  std::map<JobId, Merged> jobs;
  for (const TenantSubmission& each : submissions) jobs[each.id].push_back(&each);
  for (const auto& [id, job] : ledger_.jobs()) {
    Require(!IsTenants(job.spec) || jobs.contains(id), job, "was accepted, and no client was told");
  }
  for (const auto& [id, merged] : jobs) {
    const StoredJob& job = ledger_.job(id);
    Require(job.spec.payload() == merged.front()->spec.payload(), job, "was given to another");
    for (const TenantSubmission* later : merged | std::views::drop(1)) {
      Require(MayMerge(job.spec, later->spec), job, "took in a submission that differs");
    }
    CheckExpiry(job, merged);
    if (job.progress.status() == v1::JOB_STATUS_FAILED) continue;
    CheckAttempts(job, merged);
    if (job.spec.has_debounce()) CheckWindow(job, merged);
    for (auto earlier = jobs.begin(); earlier->first < id; ++earlier) {
      CheckOrder(ledger_.job(earlier->first), job);
    }
  }
}

int64_t Tenants::FirstStartNs(const StoredJob& job) const {
  const std::vector<Referee::Start>& starts = referee_.StartsOf(job.id);
  const auto first = std::ranges::find(starts, false, &Referee::Start::stray);
  return first != starts.end() ? first->at_ns : starts.front().at_ns;
}

void Tenants::CheckAttempts(const StoredJob& job, const Merged& merged) const {
  Require(seen_.contains(job.id), job, "succeeded and never ran");
  const Seen& seen = seen_.at(job.id);
  // Had a submission been merged after a start, that attempt would have seen an earlier payload.
  Require(seen.payloads == std::set{merged.back()->spec.payload()}, job,
          "ran with a payload that was not its latest");
  const std::vector<Referee::Start>& starts = referee_.StartsOf(job.id);
  // A step of the clock can time any attempt out, even one that was going to snooze.
  const uint32_t timeouts = std::ranges::count_if(job.progress.errors(), [](const auto& each) {
    return absl::StrContains(each.error(), "timed out");
  });
  const uint32_t snoozes = seen.snoozes - std::min(seen.snoozes, timeouts);
  Require(job.progress.attempts() + snoozes <= starts.size(), job,
          "was charged an attempt for a snooze or a wait");
  for (const size_t count : seen.snoozed_after) {
    const int64_t from_ns = starts.at(count - 1).at_ns;
    const int64_t to_ns = starts.at(count).at_ns;
    Require(to_ns + clocks_.GainNs(PartitionOf(job.id), from_ns, to_ns) >= from_ns + kSnoozeNs, job,
            "started during its snooze");
  }
}

void Tenants::CheckWindow(const StoredJob& job, const Merged& merged) const {
  const v1::Debounce& debounce = job.spec.debounce();
  const int64_t first_ns = merged.front()->sent_ns;
  int64_t due_ns = merged.back()->sent_ns + Ns(debounce.window());
  if (debounce.has_max_wait()) due_ns = std::min(due_ns, first_ns + Ns(debounce.max_wait()));
  const int64_t start_ns = FirstStartNs(job);
  Require(start_ns + clocks_.GainNs(PartitionOf(job.id), first_ns, start_ns) >= due_ns, job,
          "started within its window");
}

void Tenants::CheckExpiry(const StoredJob& job, const Merged& merged) const {
  const Partition partition = PartitionOf(job.id);
  const int64_t sent_ns = merged.front()->sent_ns;
  const int64_t life_ns = Ns(job.spec.expire_after());
  if (job.progress.status() == v1::JOB_STATUS_FAILED) {
    Require(job.spec.has_expire_after() && job.progress.errors_size() == 1 &&
                absl::StartsWith(job.progress.errors(0).error(), "it expired"),
            job, "was healthy and failed");
    Require(referee_.StartsOf(job.id).empty(), job, "expired though it had started");
    Require(
        job.finished_ns + clocks_.GainNs(partition, sent_ns, job.finished_ns) >= sent_ns + life_ns,
        job, "expired early");
  } else if (job.spec.has_expire_after()) {
    const int64_t start_ns = FirstStartNs(job);
    Require(start_ns - clocks_.LossNs(partition, sent_ns, start_ns) <= job.accepted_ns + life_ns,
            job, "started when it should have expired");
  }
}

// A debounced job joins its key's line only when its window ends, so a later one may pass it.
void Tenants::CheckOrder(const StoredJob& earlier, const StoredJob& later) const {
  if (later.spec.key().empty() || earlier.spec.key() != later.spec.key() ||
      earlier.spec.kind() != later.spec.kind() || earlier.finished_at < later.begun_at) {
    return;
  }
  Require(earlier.spec.has_debounce() &&
              (earlier.begun_at == 0 || earlier.begun_at > later.finished_at),
          later, "began out of its key's order");
}

}  // namespace gyre::simulation
