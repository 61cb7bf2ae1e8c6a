#include "services/engine/time/timetable.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "services/common/log.h"
#include "services/common/rare_path.h"
#include "services/common/text.h"
#include "services/engine/commit/audit.h"
#include "services/protocol/records.h"

namespace gyre {
namespace {

// Schedules are held in memory.
constexpr size_t kMaxSchedules = 10'000;
constexpr size_t kMaxPayloadBytes = size_t{64} << 10;
constexpr size_t kSchedulesPerIteration = 256;

uint64_t DueUs(const v1::Schedule& schedule) { return MicrosOf(schedule.next()); }

}  // namespace

Timetable::Timetable(Context& context, Outbox& outbox)
    : context_(context), outbox_(outbox), timer_(context.loop) {
  timer_.Unref();
}

absl::Status Timetable::Check(const v1::Schedule& schedule) const {
  const v1::JobSpec& job = schedule.job();
  if (!job.idempotency_key().empty() || job.has_debounce() ||
      job.start_case() != v1::JobSpec::START_NOT_SET) {
    return absl::InvalidArgumentError(
        "a schedule's job cannot have an idempotency key, a debounce, a delay or a time");
  }
  if (job.payload().size() > kMaxPayloadBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a schedule's payload is over the limit of ", kMaxPayloadBytes, " bytes"));
  }
  if (entries_.size() >= kMaxSchedules && !entries_.contains(schedule.name())) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the kernel is at its limit of ", kMaxSchedules, " schedules"));
  }
  absl::Status status = CheckName("schedule's name", schedule.name());
  status.Update(CheckJob(job, context_.settings.limits));
  return status;
}

void Timetable::Handle(const internal::Request& request, const Asker& asker) {
  internal::Reply reply;
  if (request.has_put_schedule()) {
    absl::StatusOr<v1::Schedule> stored = Put(request.put_schedule(), asker.scope());
    if (!stored.ok()) return context_.Refuse(asker, stored.status());
    *reply.mutable_schedule() = *std::move(stored);
  } else if (absl::Status gone = Delete(request.delete_schedule(), asker.scope()); !gone.ok()) {
    return context_.Refuse(asker, gone);
  }
  Audit(context_, asker.caller, AuditEntryOf(request));
  context_.Tell(asker, std::move(reply));
}

bool Timetable::IsAnothers(const std::string& name, const v1::Scope* scope) const {
  const auto entry = entries_.find(name);
  return entry != entries_.end() && !CoversJob(scope, entry->second.schedule.job());
}

absl::StatusOr<v1::Schedule> Timetable::Put(v1::Schedule schedule, const v1::Scope* scope) {
  absl::Status status = Check(schedule);
  status.Update(Confine(scope, *schedule.mutable_job()));
  if (!status.ok()) return status;
  if (IsAnothers(schedule.name(), scope)) {
    return absl::PermissionDeniedError("a schedule outside the token's scope has this name");
  }
  absl::StatusOr<Cron> cron = Cron::Parse(schedule.cron(), schedule.zone());
  if (!cron.ok()) return cron.status();
  Entry entry{schedule, *std::move(cron)};
  SetNext(entry);
  // Putting it again, as each deployment might, must not skip a time that is just due.
  if (const std::optional<Entry> old = Remove(schedule.name());
      old && old->schedule.cron() == schedule.cron() && old->schedule.zone() == schedule.zone()) {
    *entry.schedule.mutable_next() = old->schedule.next();
  }
  context_.committer.Open().SetSchedule(entry.schedule);
  schedule = entry.schedule;
  Add(std::move(entry));
  return schedule;
}

absl::Status Timetable::Delete(const std::string& name, const v1::Scope* scope) {
  if (IsAnothers(name, scope) || !Remove(name)) {
    return absl::NotFoundError("there is no schedule " + Quoted(name));
  }
  v1::Schedule deleted;
  deleted.set_name(name);
  context_.committer.Open().SetSchedule(deleted);
  return absl::OkStatus();
}

void Timetable::Adopt(std::vector<v1::Schedule> schedules) {
  for (v1::Schedule& schedule : schedules) {
    absl::StatusOr<Cron> cron = Cron::Parse(schedule.cron(), schedule.zone());
    if (!cron.ok()) {
      // Such as when this machine lacks its zone. It can still be replaced or deleted.
      LogError("a schedule cannot run",
               {{"name", schedule.name()}, {"cause", std::string(cron.status().message())}});
    }
    Reached<"a schedule is taken over">();
    unchecked_.insert(schedule.name());
    Add({std::move(schedule), std::move(cron)});
  }
}

void Timetable::Drop(Partition partition) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (entry.partition == partition) names.push_back(name);
  }
  for (const std::string& name : names) Remove(name);
}

void Timetable::SetNext(Entry& entry) const {
  entry.schedule.clear_next();
  if (const std::optional<absl::Time> next = entry.cron->Next(context_.clock())) {
    SetTime(*entry.schedule.mutable_next(), Micros(*next - absl::UnixEpoch()));
  }
}

void Timetable::Add(Entry entry) {
  const std::string name = entry.schedule.name();
  entry.partition = PartitionOfSchedule(name);
  if (DueUs(entry.schedule) != 0) due_.emplace(DueUs(entry.schedule), name);
  entries_.emplace(name, std::move(entry));
  Wake();
}

void Timetable::Wake() {
  timer_.Start(absl::ZeroDuration(), [this] { SubmitDue(); });
}

std::optional<Timetable::Entry> Timetable::Remove(const std::string& name) {
  auto entry = entries_.extract(name);
  if (entry.empty()) return {};
  due_.erase({DueUs(entry.mapped().schedule), name});
  return std::move(entry.mapped());
}

void Timetable::FollowClock() {
  if (const uint64_t seen = context_.ClockCorrections();
      std::exchange(corrections_, seen) != seen) {
    for (const auto& [name, entry] : entries_) unchecked_.insert(name);
  }
  const absl::Time horizon = context_.clock() + kClockCorrection;
  for (size_t count = 0; count < kSchedulesPerIteration && !unchecked_.empty(); ++count) {
    const std::string name = std::move(unchecked_.extract(unchecked_.begin()).value());
    const auto found = entries_.find(name);
    if (found == entries_.end() || !found->second.cron.ok()) continue;
    // A due time that skips one beyond the horizon was worked out by a clock that was beyond it.
    const std::optional<absl::Time> first = found->second.cron->Next(horizon);
    if (!first || Micros(*first - absl::UnixEpoch()) >= DueUs(found->second.schedule)) continue;
    Entry entry = *Remove(name);
    SetNext(entry);
    context_.committer.Boundary();
    context_.committer.Open().SetSchedule(entry.schedule);
    Add(std::move(entry));
  }
}

void Timetable::SubmitDue() {
  FollowClock();
  const uint64_t now_us = context_.NowUs();
  for (size_t count = 0; count < kSchedulesPerIteration && HasDue(now_us); ++count) {
    Entry entry = *Remove(std::string(due_.begin()->second));
    context_.committer.Boundary();
    v1::JobSpec job = entry.schedule.job();
    // A time that has passed by any clock, so that the job counts as delayed and runs at once.
    job.mutable_at();
    if (!entry.cron.ok()) {
      outbox_.Post(entry.partition, std::move(job),
                   absl::StrCat("the schedule ", Quoted(entry.schedule.name()),
                                " cannot run: ", entry.cron.status().message()));
      // It stays due, in the store too, for an owner that can read it.
      const std::string name = entry.schedule.name();
      entries_.emplace(name, std::move(entry));
      continue;
    }
    Reached<"a schedule is due">();
    // Only the job's own partition knows whether the last one has finished.
    if (entry.schedule.skip_overlap()) {
      job.set_idempotency_key(kScheduleKeyPrefix + entry.schedule.name());
    }
    outbox_.Post(entry.partition, std::move(job));
    // From now, so that the times that were missed give one job between them.
    SetNext(entry);
    context_.committer.Open().SetSchedule(entry.schedule);
    Add(std::move(entry));
  }
  if (!unchecked_.empty()) return Wake();
  if (due_.empty()) return;
  const uint64_t wait_us = due_.begin()->first - std::min(due_.begin()->first, now_us);
  timer_.Start(std::min(absl::Microseconds(wait_us), kCheckWallClockEvery),
               [this] { SubmitDue(); });
}

}  // namespace gyre
