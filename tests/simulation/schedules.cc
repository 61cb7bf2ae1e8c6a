#include "tests/simulation/schedules.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/protocol/placement.h"
#include "services/protocol/times.h"
#include "tests/simulation/keys.h"

namespace gyre::simulation {
namespace {

// Whether it and its jobs are in partitions that have owners.
bool IsServed(const v1::Schedule& schedule) {
  if (PartitionOfSchedule(schedule.name()) >= kPartitionsInUse) return false;
  v1::JobSpec job = schedule.job();
  job.set_idempotency_key(kScheduleKeyPrefix + schedule.name());
  return !job.key().empty() || Fingerprint(job) % kPartitionCount < kPartitionsInUse;
}

}  // namespace

Schedules::Schedules(Cluster& cluster, Disk& disk) : Workload(cluster) {
  v1::Schedule schedule;
  schedule.set_cron("* * * * *");
  v1::JobSpec& job = *schedule.mutable_job();
  job.set_kind("log");
  job.set_payload(".");
  for (int i = 0; i < 2; ++i) {
    job.set_key(KeyInUse(world_, "log"));
    Add(schedule);
  }
  job.set_kind(kLingeringKind);
  job.clear_key();
  schedule.set_skip_overlap(true);
  Add(schedule);

  disk.observers.emplace_back([this](std::string_view commit) {
    for (Fields fields(commit); fields.Next();) {
      if (fields.field() != internal::Commit::kSchedulesFieldNumber) continue;
      v1::Schedule stored;
      if (!Decode(fields.bytes(), stored)) Violation("a schedule is malformed");
      OnStored(stored);
    }
  });
}

void Schedules::Add(v1::Schedule schedule) {
  for (int tries = 0; tries == 0 || !IsServed(schedule); ++tries) {
    schedule.set_name(absl::StrCat("schedule", all_.size(), ".", tries));
  }
  all_.push_back({std::move(schedule)});
}

void Schedules::Act() {
  if (!world_.Fault(30)) return;
  const Seen& seen = world_.OneOf(all_);
  internal::Request request;
  if (world_.OneIn(10)) {
    request.set_delete_schedule(seen.schedule.name());
    return Ask(request, [](const internal::Reply&) {});
  }
  if (world_.OneIn(3)) {
    request.set_catch_up(PartitionOfSchedule(seen.schedule.name()));
    return Ask(request, [](const internal::Reply& reply) { RequireOk(reply, "catching up"); });
  }
  *request.mutable_put_schedule() = seen.schedule;
  Ask(request, [](const internal::Reply& reply) { RequireOk(reply, "a schedule"); });
}

void Schedules::OnStored(const v1::Schedule& stored) {
  Seen& seen = *std::ranges::find(all_, stored.name(),
                                  [](const Seen& each) { return each.schedule.name(); });
  const std::optional<absl::Time> before = std::exchange(seen.next, std::nullopt);
  if (stored.cron().empty()) return;
  const absl::Time next = absl::UnixEpoch() + ToDuration(stored.next());
  seen.next = next;
  if (next > cluster_.latest_time() + absl::Minutes(1)) Violation("a schedule skipped a time");
  if (!before.has_value() || *before == next) return;
  Trace(stored.name() + " was due");
  if (*before > cluster_.latest_time()) Violation("a schedule was due early");
  if (*before > next) Violation("a schedule went back, and will repeat a time");
  ++seen.times_due;
}

Task<Result> Schedules::Linger(Job& job) {
  if (world_.calm) co_return "";
  if (lingering_job_.empty()) lingering_job_ = job.id();
  if (lingering_job_ != job.id()) Violation("a schedule did not skip an overlap");
  co_return Snooze(absl::Milliseconds(100));
}

void Schedules::Check(const History::Ask& ask) {
  for (const Seen& seen : all_) {
    // Every clock has been set far ahead since.
    if (seen.next.has_value() && *seen.next < cluster_.latest_time() - absl::Minutes(1)) {
      Violation(seen.schedule.name() + " has stopped");
    }
    if (seen.schedule.skip_overlap()) continue;
    const auto jobs_run = [](const internal::Reply& reply) { return reply.actor().state().size(); };
    const size_t jobs =
        jobs_run(Poll(ask, StateRequest("log", seen.schedule.job().key()),
                      [&](const auto& got) { return jobs_run(got) >= seen.times_due; }));
    if (jobs == seen.times_due) continue;
    Violation(
        absl::StrCat("a schedule was due ", seen.times_due, " times, and ran ", jobs, " jobs"));
  }
  if (cluster_.owned_partitions() < kPartitionCount) return;
  internal::Request list;
  list.mutable_list_schedules();
  if (ask(list).schedules().schedules_size() !=
      std::ranges::count_if(all_, [](const Seen& seen) { return seen.next.has_value(); })) {
    Violation("the schedules that are listed are not those on disk");
  }
}

}  // namespace gyre::simulation
