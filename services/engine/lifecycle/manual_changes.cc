#include "services/engine/lifecycle/manual_changes.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "services/engine/commit/audit.h"

namespace gyre {
namespace {

constexpr size_t kPageBytes = size_t{16} << 20;
constexpr size_t kReadBytes = size_t{4} << 20;
constexpr size_t kMaxReadJobs = 1024;
constexpr size_t kSmallJobBytes = kReadBytes / kMaxReadJobs;

}  // namespace

internal::Request ManualChanges::Change::AsRequest() const {
  internal::Request request;
  action == Action::kRetry ? request.set_retry(job) : request.set_cancel(job);
  request.set_force(action == Action::kForceCancel);
  return request;
}

void ManualChanges::Cancel(JobId job, bool force, Asker asker) {
  Change change{job, force ? Action::kForceCancel : Action::kCancel, std::move(asker)};
  // To stop a job that is running must not wait for somebody's clearing of a backlog.
  LiveJob* live = jobs_.FindJob(job);
  if (live != nullptr &&
      (live->run != nullptr || live->spec().encoded().size() <= kSmallJobBytes)) {
    return lifecycle_.WhenFinishable(
        job, [this, change = std::move(change)](const absl::StatusOr<LiveJob*>& found) mutable {
          Apply(std::move(change), found);
        });
  }
  Add(std::move(change));
}

void ManualChanges::Retry(JobId job, Asker asker) { Add({job, Action::kRetry, std::move(asker)}); }

void ManualChanges::EraseState(Partition partition, const v1::GetStateRequest& actor,
                               const Asker& asker) {
  OwnedPartition* owned = jobs_.owned(partition);
  if (owned == nullptr) return context_.Refuse(asker, Context::NotOwned());
  LiveActor* live = jobs_.loader().Actor(*owned, jobs_.kinds().Named(actor.kind()), actor.key());
  if (live == nullptr) {
    return context_.store.AfterLookups(
        [this, partition, actor, asker] { EraseState(partition, actor, asker); });
  }
  lifecycle_.EraseState(*live);
  context_.Tell(asker, {});
}

void ManualChanges::Add(Change change) {
  if (busy_ || waiting_.size() >= read_jobs_) Acknowledge(change);
  waiting_.push_back(std::move(change));
  if (!busy_) context_.engine.Soon(*this);
}

void ManualChanges::Acknowledge(Change& change) {
  if (!std::exchange(change.acknowledged, true)) context_.TellUnderWay(change.asker);
}

void ManualChanges::Run() {
  busy_ = !waiting_.empty();
  if (!busy_) {
    read_jobs_ = kFirstReadJobs;
    return;
  }
  largest_bytes_ = 1;
  reading_ = std::min(waiting_.size(), read_jobs_);
  for (size_t left = reading_; left > 0; --left) {
    Change change = std::move(waiting_.front());
    waiting_.pop_front();
    Read(std::move(change));
  }
}

void ManualChanges::Read(Change change) {
  const JobId id = change.job;
  const bool retry = change.action == Action::kRetry;
  Loader::JobCallback then =
      [this, change = std::move(change)](const absl::StatusOr<LiveJob*>& job) mutable {
        OnRead(std::move(change), job);
      };
  if (retry) return jobs_.loader().WithJobInOrder(id, std::move(then));
  lifecycle_.WhenFinishable(id, std::move(then));
}

void ManualChanges::OnRead(Change change, const absl::StatusOr<LiveJob*>& job) {
  const size_t bytes =
      job.ok() ? (*job)->spec().encoded().size() + (*job)->progress().ByteSizeLong() : 0;
  largest_bytes_ = std::max(largest_bytes_, bytes);
  if (page_bytes_ < kPageBytes) {
    page_bytes_ += bytes;
    Apply(std::move(change), job);
  } else {
    Acknowledge(change);
    postponed_.push_back(std::move(change));
  }
  if (--reading_ == 0) EndRead();
}

void ManualChanges::Apply(Change change, const absl::StatusOr<LiveJob*>& job) {
  if (!job.ok()) return context_.Refuse(change.asker, job.status());
  if (change.action == Action::kErase) {
    lifecycle_.Erase(**job);
    return context_.Tell(change.asker, {});
  }
  if (hand_over_(**job, change)) return;
  const v1::JobStatus was = (*job)->status;
  const absl::Status changed =
      change.action == Action::kRetry ? lifecycle_.Retry(**job) : lifecycle_.Cancel(**job);
  if (!changed.ok()) return context_.Refuse(change.asker, changed);
  if (change.asker.caller != nullptr && (*job)->status != was) {
    Audit(context_, change.asker.caller, AuditEntryOf(change.AsRequest()));
  }
  context_.Tell(change.asker, Subscribers::ReplyAbout(**job));
}

void ManualChanges::EndRead() {
  waiting_.insert(waiting_.begin(), std::make_move_iterator(postponed_.begin()),
                  std::make_move_iterator(postponed_.end()));
  postponed_.clear();
  read_jobs_ = std::clamp<size_t>(kReadBytes / largest_bytes_, 1, kMaxReadJobs);
  if (page_bytes_ < kPageBytes) return context_.engine.Soon(*this);
  context_.committer.Checkpoint([this] {
    page_bytes_ = 0;
    context_.engine.Soon(*this);
  });
}

}  // namespace gyre
