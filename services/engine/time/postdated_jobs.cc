#include "services/engine/time/postdated_jobs.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "kernel/clock.h"
#include "services/common/log.h"
#include "services/store/queues.h"

namespace gyre {
namespace {

constexpr size_t kJobsPerPage = 256;
// Jobs that are rightly due in the far future are read too, and there may be millions.
constexpr absl::Duration kBetweenPages = absl::Milliseconds(20);

// A suspect's pause follows no error of its own, and is short enough to be skipped.
bool WaitsAfterError(const internal::Progress& progress) {
  return !progress.has_blame() && !progress.has_suspicion() && !progress.errors().empty();
}

// When a retrying job began to wait.
uint64_t WaitBeganUs(const internal::Progress& progress) {
  if (!WaitsAfterError(progress)) return progress.sort_key();
  return std::min(MicrosOf(progress.errors().rbegin()->time()), progress.sort_key());
}

}  // namespace

PostdatedJobs::Search::Search(Loop& loop) : pause(loop) {
  due_ns.fill(kNeverNs);
  pause.Unref();
}

PostdatedJobs::PostdatedJobs(Context& context, WorkingSet& jobs, Lifecycle& lifecycle)
    : context_(context),
      jobs_(jobs),
      lifecycle_(lifecycle),
      retrying_(context.loop),
      ended_(context.loop),
      watch_(context.loop) {
  watch_.Unref();
  watch_.StartInterval(kCheckWallClockEvery, [this] { Watch(); });
}

void PostdatedJobs::Adopt(const PartitionImage& image) {
  const int64_t now_ns = context_.loop.NowNs();
  ended_.due_ns[image.partition] = DeadlineNs(now_ns, context_.settings.keep_failed);
  // Ticks only grow, so they show that the clock has been ahead.
  if (image.last_tick > HorizonUs()) retrying_.due_ns[image.partition] = now_ns;
}

void PostdatedJobs::Watch() {
  if (const uint64_t seen = context_.ClockCorrections();
      std::exchange(corrections_, seen) != seen) {
    LogWarning(
        "the clock has been set back by hours or more; schedules, retries and expiry follow it");
    const int64_t now_ns = context_.loop.NowNs();
    retrying_.due_ns.fill(now_ns);
    ended_.due_ns.fill(DeadlineNs(now_ns, context_.settings.keep_failed));
  }
  StartIfDue(retrying_);
  StartIfDue(ended_);
}

void PostdatedJobs::StartIfDue(Search& search) {
  if (search.partitions.any()) return;
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (search.due_ns[partition] > context_.loop.NowNs()) continue;
    search.due_ns[partition] = kNeverNs;
    search.partitions[partition] = jobs_.owned(partition) != nullptr;
  }
  if (search.partitions.none()) return;
  // A search sees only what has been checkpointed.
  context_.committer.WhenDurable([this, &search] {
    if (&search == &ended_) {
      search.queues = {kEndedQueue};
    } else {
      for (const std::string& kind : jobs_.kinds().NamesWithRetries())
        search.queues.push_back(TimedQueue(kind));
    }
    context_.store.Sync([this, &search] { ReadPage(search, {.order = HorizonUs()}); });
  });
}

void PostdatedJobs::ReadPage(Search& search, SortKey from) {
  if (search.queues.empty()) {
    search.partitions.reset();
    return;
  }
  if (jobs_.cache().changed().bytes() >= Cache::kMaxChangedBytes) {
    return search.pause.Start(kBetweenPages, [this, &search, from] { ReadPage(search, from); });
  }
  auto on_page = [this, &search](const absl::StatusOr<Found>& page) {
    if (!page.ok()) return context_.store.Fail(page.status());
    for (const internal::JobRecord& record : page->jobs) {
      if (!IsPostdated(record.progress())) continue;
      jobs_.loader().WithJob(record.id(), [this](const absl::StatusOr<LiveJob*>& job) {
        if (job.ok() && IsPostdated((*job)->progress())) Correct(**job);
      });
    }
    if (page->next == kEndOfQueue) {
      search.queues.pop_back();
      return ReadPage(search, {.order = HorizonUs()});
    }
    search.pause.Start(kBetweenPages,
                       [this, &search, next = page->next] { ReadPage(search, next); });
  };
  context_.store.Find(QueueLookup{search.queues.back(), from, search.partitions, kJobsPerPage},
                      std::move(on_page));
}

bool PostdatedJobs::IsPostdated(const internal::Progress& progress) {
  switch (progress.status()) {
    case v1::JOB_STATUS_RETRYING:
      return WaitBeganUs(progress) > HorizonUs();
    case v1::JOB_STATUS_FAILED:
    case v1::JOB_STATUS_CANCELLED:
      return progress.sort_key() > HorizonUs();
    default:
      // A scheduled job's time may be the very one that its sender asked for.
      return false;
  }
}

void PostdatedJobs::Correct(LiveJob& job) {
  // Its next owner will search again.
  if (job.partition->paused) return;
  context_.committer.Boundary();
  internal::Progress& progress = job.progress();
  if (job.status != v1::JOB_STATUS_RETRYING) {
    // Unless a correction or an adoption since the search began has started the wait afresh.
    const bool waited = corrections_ == context_.ClockCorrections() &&
                        ended_.due_ns[job.partition->number] == kNeverNs;
    if (waited) lifecycle_.Expire(job);
    return;
  }
  const uint64_t now_us = context_.NowUs();
  const uint64_t wait_us = progress.sort_key() - WaitBeganUs(progress);
  // Or each later search would start its wait again.
  if (WaitsAfterError(progress)) {
    SetTime(*progress.mutable_errors()->rbegin()->mutable_time(), now_us);
  }
  jobs_.Move(job, v1::JOB_STATUS_RETRYING, now_us + wait_us);
}

}  // namespace gyre
