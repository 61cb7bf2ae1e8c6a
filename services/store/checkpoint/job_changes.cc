#include "services/store/checkpoint/job_changes.h"

#include <array>

#include "services/protocol/records.h"
#include "services/protocol/spec.h"
#include "services/protocol/wire.h"
#include "services/store/error.h"

namespace gyre {
namespace {

// Reading one job reads its whole archive block.
constexpr size_t kMaxJobsPerBlock = 256;
constexpr size_t kMaxBytesPerBlock = size_t{64} << 10;
// Archive blocks expire whole, so a low --keep-max gets small ones.
constexpr uint64_t kMinBlocksKept = 32;

[[noreturn]] void ThrowMalformedJob() { ThrowStoreDamaged("a job's record cannot be decoded"); }

SpecView SpecOf(const JobRun& jobs) {
  SpecView spec;
  if (!spec.Read(jobs.spec)) ThrowMalformedJob();
  return spec;
}

// The fewest ranges that hold exactly the jobs that change, by id.
std::vector<IdRange> RangesOf(std::span<const ProgressRun> changes) {
  std::vector<IdRange> all;
  all.reserve(changes.size());
  for (const ProgressRun& change : changes) all.push_back({change.first, change.last()});
  std::ranges::sort(all, {}, &IdRange::first);
  std::vector<IdRange> merged;
  std::array<std::optional<size_t>, kPartitionCount> latest;
  for (const IdRange& range : all) {
    std::optional<size_t>& open = latest[PartitionOf(range.first)];
    if (open.has_value() && range.first <= IdInRun(merged[*open].last, 1)) {
      merged[*open].last = std::max(merged[*open].last, range.last);
    } else {
      open = merged.size();
      merged.push_back(range);
    }
  }
  return merged;
}

// See RunQueue.
bool CanShareRow(const ProgressRun& run) {
  return run.sort_keys_ascend && run.results.empty() &&
         (run.status == v1::JOB_STATUS_QUEUED || run.status == v1::JOB_STATUS_RUNNING);
}

}  // namespace

// As much of a JobRecord as queues.h asks for. It stands for all the jobs of a run.
class JobChanges::Parsed {
 public:
  explicit Parsed(const JobRun& jobs) : jobs_(jobs), spec_(SpecOf(jobs)) {
    if (jobs.progress.has_details && !Decode(jobs.progress.whole, progress_)) ThrowMalformedJob();
    progress_.set_status(jobs.progress.status);
    for (Fields fields(jobs.head); jobs.has_callers && fields.Next();) {
      if (fields.field() == internal::JobRecord::kCallersFieldNumber)
        callers_.push_back(fields.bytes());
    }
  }

  JobId id() const { return jobs_.first(); }
  int64_t created_us() const { return jobs_.created_us; }
  const SpecView& spec() const { return spec_; }
  const std::vector<std::string_view>& callers() const { return callers_; }
  const internal::Progress& progress() const { return progress_; }

 private:
  const JobRun& jobs_;
  const SpecView spec_;
  std::vector<std::string_view> callers_;
  internal::Progress progress_;
};

JobChanges::JobChanges(NetEffect& effect, RowTaker take_rows) : effect_(effect) {
  if (!effect.progress.empty()) ChangeRows(effect.progress, take_rows);
  effect.accepted.Drain([this](const JobRun& jobs) { Add(jobs); });
  // Jobs that came with a partition can be younger than those that this kernel has accepted.
  const auto id_of = [](const Succeeded& each) { return each.jobs.first(); };
  if (!std::ranges::is_sorted(succeeded_, {}, id_of)) std::ranges::sort(succeeded_, {}, id_of);
  absl::erase_if(tallies, [](const auto& entry) { return entry.second == 0; });
  absl::erase_if(actors, [](const auto& entry) {
    return entry.second.backlog == 0 && entry.second.head == entry.second.old_head;
  });
}

void JobChanges::ChangeRows(std::span<const ProgressRun> changes, RowTaker take_rows) {
  std::vector<JobRun> taken;
  for (const std::string_view record : take_rows(RangesOf(changes))) {
    if (!taken.emplace_back().Read(record)) ThrowMalformedJob();
  }
  if (!std::ranges::is_sorted(taken, {}, &JobRun::first))
    std::ranges::sort(taken, {}, &JobRun::first);
  JobSet stored;
  for (const JobRun& jobs : taken) {
    if (!stored.Add(jobs)) ThrowStoreDamaged("a job has two records");
    Count(Parsed(jobs), -int64_t{jobs.count()});
  }
  std::vector<ProgressRun> lost;
  for (const ProgressRun& change : changes) stored.Change(change, lost);
  if (!lost.empty()) ThrowStoreDamaged("a job that has changed has no record");
  stored.Drain([this](const JobRun& jobs) { Add(jobs); });
}

void JobChanges::Add(const JobRun& jobs) {
  const auto& payloads = effect_.histories.payloads;
  const auto restarted = payloads.empty() ? payloads.end() : payloads.find(jobs.first());
  if (restarted == payloads.end() || jobs.count() > 1) return AddAsItIs(jobs);
  AddWithPayload(jobs, restarted->second);
}

void JobChanges::AddWithPayload(const JobRun& job, std::string_view payload) {
  internal::JobRecord record;
  if (!Decode(job.Record(), record)) ThrowMalformedJob();
  record.mutable_spec()->mutable_payload()->assign(payload);
  JobRun changed;
  if (!changed.Read(effect_.Keep(record.SerializeAsString()))) ThrowMalformedJob();
  AddAsItIs(changed);
}

void JobChanges::AddAsItIs(const JobRun& jobs) {
  const v1::JobStatus status = jobs.progress.status;
  if (status == v1::JOB_STATUS_UNSPECIFIED) return;
  const SpecView spec = SpecOf(jobs);
  std::optional<uint64_t> fingerprint;
  if (!spec.idempotency_key().empty()) fingerprint = Fingerprint(spec);
  if (status == v1::JOB_STATUS_SUCCEEDED) return succeeded_.push_back({jobs, fingerprint});
  const Parsed parsed(jobs);
  Count(parsed, jobs.count());
  std::optional<uint64_t> expires_us;
  if (AwaitsFirstStart(parsed)) {
    if (spec.has_debounce()) fingerprint = DebounceFingerprint(spec);
    if (spec.has_expire_after()) expires_us = DeadlineOf(parsed);
  }
  const bool shared = jobs.count() > 1 && CanShareRow(jobs.progress) && !expires_us.has_value();
  const std::string queue = shared ? RunQueue(QueueOf(parsed)) : QueueOf(parsed);
  for (JobRun rest = jobs; rest.count() > 0;) {
    const JobRun row = rest.TakeFront(shared ? rest.count() : 1);
    rows.push_back({row,
                    queue,
                    {row.progress.sort_key, row.first()},
                    status,
                    spec.kind(),
                    spec.key(),
                    fingerprint,
                    expires_us});
  }
}

void JobChanges::Count(const Parsed& jobs, int64_t change) {
  const v1::JobStatus status = jobs.progress().status();
  const int priority = status == v1::JOB_STATUS_QUEUED ? PriorityOf(jobs) : 0;
  tallies[{PartitionOf(jobs.id()), jobs.spec().kind(), status, priority}] += change;
  if (IsInBacklog(status) && !jobs.spec().key().empty()) {
    ActorChange& actor = actors[{jobs.spec().kind(), jobs.spec().key()}];
    actor.backlog += change;
    if (HoldsKey(status)) (change > 0 ? actor.head : actor.old_head) = jobs.id();
  }
}

void JobChanges::ForEachBlock(const Retention& retention,
                              absl::FunctionRef<void(const BlockRow&)> write) const {
  const auto max_jobs =
      std::clamp<size_t>(retention.keep_max / kMinBlocksKept, 1, kMaxJobsPerBlock);
  BlockRow row;
  internal::BlockFingerprints fingerprints;
  const auto finish = [&] {
    fingerprints.SerializeToString(&row.fingerprints);
    write(row);
    fingerprints.Clear();
    row.block.clear();
    row.histories.clear();
    row.jobs = row.last_job = row.finished_us = 0;
  };
  for (const auto& [jobs, fingerprint] : succeeded_) {
    for (JobRun rest = jobs; rest.count() > 0;) {
      const JobRun part = rest.TakeFront(std::min<size_t>(rest.count(), max_jobs));
      // What is left of a run that was split may be ahead of the next one.
      if (row.jobs > 0 &&
          (row.jobs + part.count() > max_jobs || row.block.size() >= kMaxBytesPerBlock ||
           part.first() < row.first_job || part.last() - row.first_job >= kMaxIdsPerBlock)) {
        finish();
      }
      if (row.jobs == 0) row.first_job = part.first();
      part.AppendToBlock(row.block);
      row.jobs += part.count();
      row.last_job = std::max(row.last_job, part.last());
      row.finished_us = std::max(row.finished_us, part.progress.SortKeyAt(part.count() - 1));
    }
    if (effect_.histories.archived.contains(jobs.first())) row.histories.push_back(jobs.first());
    if (!fingerprint.has_value()) continue;
    fingerprints.add_fingerprints(*fingerprint);
    fingerprints.add_jobs(jobs.first());
  }
  if (row.jobs > 0) finish();
}

}  // namespace gyre
