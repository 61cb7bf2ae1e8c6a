// One page of a list of jobs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <string_view>
#include <utility>

#include "services/protocol/records.h"
#include "services/store/lookup.h"
#include "services/store/read/bounds.h"

namespace gyre {

// Gathers the matching jobs with the lowest ids, from sources that are each only roughly in order.
class ListPage {
 public:
  explicit ListPage(const ListLookup& lookup) : lookup_(lookup) {}

  // No job from here on will be on the page.
  JobId end() const { return end_; }
  void EndAt(JobId id) {
    end_ = std::min(end_, id);
    while (!jobs_.empty() && jobs_.rbegin()->first >= end_) {
      bytes_ -= jobs_.rbegin()->second.ByteSizeLong();
      jobs_.erase(std::prev(jobs_.end()));
    }
  }

  v1::JobStatus StatusOf(JobId id, v1::JobStatus stored) const {
    const bool running =
        stored == v1::JOB_STATUS_QUEUED && std::ranges::binary_search(lookup_.running, id);
    return running ? v1::JOB_STATUS_RUNNING : stored;
  }

  bool Wants(JobId id, v1::JobStatus stored, std::string_view kind, std::string_view key) const {
    const v1::ListRequest& filter = lookup_.filter;
    return id >= lookup_.from && id < end_ && (filter.kind().empty() || filter.kind() == kind) &&
           (filter.key().empty() || filter.key() == key) &&
           (!filter.has_waiting() || filter.waiting() == (stored == kWaiting)) &&
           (filter.status() == v1::JOB_STATUS_UNSPECIFIED ||
            filter.status() == PublicStatus(StatusOf(id, stored)));
  }

  // Whether it could want any of the jobs in a row that holds a run.
  bool MayWantRun(JobId first, v1::JobStatus stored, std::string_view kind) const {
    const v1::ListRequest& filter = lookup_.filter;
    const auto running = std::ranges::lower_bound(lookup_.running, first);
    const bool has_running = running != lookup_.running.end() && *running - first <= kIdsPerRun;
    return (filter.kind().empty() || filter.kind() == kind) && filter.key().empty() &&
           !filter.waiting() &&
           (filter.status() == v1::JOB_STATUS_UNSPECIFIED || filter.status() == stored ||
            (filter.status() == v1::JOB_STATUS_RUNNING && has_running));
  }

  void Add(internal::JobRecord job) {
    delete job.mutable_spec()->release_payload();
    if (job.progress().has_workflow()) job.mutable_progress()->mutable_workflow()->clear_rows();
    job.mutable_progress()->set_status(StatusOf(job.id(), job.progress().status()));
    bytes_ += job.ByteSizeLong();
    const JobId id = job.id();
    jobs_.emplace(id, std::move(job));
    while (jobs_.size() > lookup_.limit || (bytes_ > kMaxBytesPerLookup && jobs_.size() > 1)) {
      EndAt(jobs_.rbegin()->first);
    }
  }

  void MoveTo(Found& found) {
    for (auto& [id, job] : jobs_) found.jobs.push_back(std::move(job));
    if (end_ != kMaxJobId) found.next = {0, end_};
  }

 private:
  const ListLookup& lookup_;
  std::map<JobId, internal::JobRecord> jobs_;
  size_t bytes_ = 0;
  JobId end_ = kMaxJobId;
};

}  // namespace gyre
