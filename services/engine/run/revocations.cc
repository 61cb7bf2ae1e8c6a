#include "services/engine/run/revocations.h"

#include <utility>

#include "services/common/rare_path.h"

namespace gyre {
namespace {

// A kind has no slash, so this names one actor or one job.
std::string HeldBy(const LiveJob& job) {
  if (job.spec().key().empty()) return FormatJobId(job.id());
  return std::string(job.spec().kind()).append("/").append(job.spec().key());
}

}  // namespace

void Revocations::Add(const LiveJob& job, uint64_t lease, absl::Duration grace) {
  Revoked& revoked = by_lease_.try_emplace({job.id(), lease}, context_.loop).first->second;
  revoked.holds = HeldBy(job);
  revoked.kind = job.spec().kind();
  revoked.group = job.spec().group();
  revoked.grace.Start(grace,
                      [this, id = job.id(), lease] { Remove(id, lease, /*scope=*/nullptr); });
  by_what_it_holds_[revoked.holds] = &revoked;
}

bool Revocations::Postpone(LiveJob& job) {
  if (by_what_it_holds_.empty()) return false;
  const auto found = by_what_it_holds_.find(HeldBy(job));
  if (found == by_what_it_holds_.end()) return false;
  Revoked& revoked = *found->second;
  Reached<"a job waits for a revoked attempt to stop">();
  revoked.next = job.id();
  // Should the partition change hands, the job waits out the grace.
  revoked.next_due_us = context_.NowUs() + Micros(revoked.grace.remaining()) + 1;
  jobs_.Move(job, v1::JOB_STATUS_RETRYING, revoked.next_due_us);
  return true;
}

void Revocations::Remove(JobId id, uint64_t lease, const v1::Scope* scope) {
  const auto found = by_lease_.find({id, lease});
  if (found == by_lease_.end() || !Covers(scope, found->second.kind, found->second.group)) return;
  const auto node = by_lease_.extract(found);
  const Revoked& revoked = node.mapped();
  const auto held = by_what_it_holds_.find(revoked.holds);
  if (held != by_what_it_holds_.end() && held->second == &revoked) by_what_it_holds_.erase(held);
  if (revoked.next == 0) return;
  jobs_.loader().WithJob(
      revoked.next, [this, due_us = revoked.next_due_us](absl::StatusOr<LiveJob*> job) {
        const bool waits = job.ok() && (*job)->status == v1::JOB_STATUS_RETRYING &&
                           (*job)->progress().sort_key() == due_us;
        if (waits) lifecycle_.Requeue(**job);
      });
}

}  // namespace gyre
