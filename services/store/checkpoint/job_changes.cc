#include "services/store/checkpoint/job_changes.h"

#include "services/protocol/records.h"
#include "services/protocol/spec.h"
#include "services/protocol/wire.h"
#include "services/store/error.h"

namespace gyre {
namespace {

using internal::JobRecord;

// Reading one job decodes its whole pack.
constexpr size_t kMaxJobsPerPack = 256;
constexpr size_t kMaxBytesPerPack = size_t{64} << 10;
// Packs expire whole, so a low --keep-max gets small ones.
constexpr uint64_t kMinPacksKept = 32;

}  // namespace

// As much of a JobRecord as lines.h asks for.
class JobChanges::Parsed {
 public:
  explicit Parsed(const EncodedJob& job) : job_(job) {
    bool ok = Decode(job.progress, progress_);
    for (Fields fields(job.head); fields.Next();) {
      if (fields.field() == JobRecord::kSpecFieldNumber) ok = ok && spec_.Read(fields.bytes());
      if (fields.field() == JobRecord::kCallersFieldNumber) callers_.push_back(fields.bytes());
    }
    if (!ok)
      throw StoreError("the store is damaged: a job's record cannot be decoded",
                       absl::StatusCode::kDataLoss);
  }

  const EncodedJob& encoded() const { return job_; }
  JobId id() const { return job_.id; }
  const SpecView& spec() const { return spec_; }
  const std::vector<std::string_view>& callers() const { return callers_; }
  const internal::Progress& progress() const { return progress_; }

 private:
  const EncodedJob job_;
  SpecView spec_;
  std::vector<std::string_view> callers_;
  internal::Progress progress_;
};

std::string JobRow::Record() const {
  std::string record;
  job.AppendTo(record);
  return record;
}

JobChanges::JobChanges(NetEffect& effect, absl::FunctionRef<std::string_view(JobId)> take_row) {
  succeeded_.reserve(effect.progress.size() + effect.accepted.size());
  for (const auto& [id, progress] : effect.progress) {
    EncodedJob job;
    if (!job.Read(take_row(id)) || job.id != id) {
      throw StoreError("the store is damaged: a job that has changed has no record",
                       absl::StatusCode::kDataLoss);
    }
    Count(Parsed(job), -1);
    job.progress = progress;
    Add(Parsed(job));
  }
  for (const EncodedJob& job : effect.accepted) Add(Parsed(job));
  // Jobs that came with a partition can be younger than those that this kernel has accepted.
  const auto id_of = [](const Succeeded& each) { return each.job.id; };
  if (!std::ranges::is_sorted(succeeded_, {}, id_of)) std::ranges::sort(succeeded_, {}, id_of);
  const auto is_zero = [](const auto& entry) { return entry.second == 0; };
  absl::erase_if(tallies, is_zero);
  absl::erase_if(backlogs, is_zero);
}

void JobChanges::Add(const Parsed& job) {
  const v1::JobStatus status = job.progress().status();
  if (status == v1::JOB_STATUS_UNSPECIFIED) return;
  const SpecView& spec = job.spec();
  std::optional<uint64_t> fingerprint;
  if (!spec.idempotency_key().empty()) fingerprint = Fingerprint(spec);
  if (status == v1::JOB_STATUS_SUCCEEDED) {
    return succeeded_.push_back({job.encoded(), job.progress().rank(), fingerprint});
  }
  rows.push_back(
      {job.encoded(), LineOf(job), RankOf(job), status, spec.kind(), spec.key(), fingerprint});
  Count(job, 1);
}

void JobChanges::Count(const Parsed& job, int change) {
  const v1::JobStatus status = job.progress().status();
  const int tier = status == v1::JOB_STATUS_QUEUED ? TierOf(job) : 0;
  tallies[{PartitionOf(job.id()), job.spec().kind(), status, tier}] += change;
  if (IsInLine(status) && !job.spec().key().empty()) {
    backlogs[{job.spec().kind(), job.spec().key()}] += change;
  }
}

void JobChanges::ForEachPack(const Retention& retention,
                             absl::FunctionRef<void(const PackRow&)> write) const {
  const auto max_jobs = std::clamp<size_t>(retention.keep_max / kMinPacksKept, 1, kMaxJobsPerPack);
  std::string record;
  for (auto next = succeeded_.begin(); next != succeeded_.end();) {
    PackRow row{.first_job = next->job.id};
    row.pack.reserve(kMaxBytesPerPack);
    internal::PackFingerprints fingerprints;
    while (next != succeeded_.end() && row.jobs < max_jobs && row.pack.size() < kMaxBytesPerPack &&
           next->job.id - row.first_job < kMaxIdsPerPack) {
      const auto& [job, finished_us, fingerprint] = *next++;
      record.clear();
      job.AppendTo(record);
      AppendField(row.pack, internal::Pack::kJobsFieldNumber, record);
      ++row.jobs;
      row.last_job = job.id;
      row.finished_us = std::max(row.finished_us, finished_us);
      if (!fingerprint.has_value()) continue;
      fingerprints.add_fingerprints(*fingerprint);
      fingerprints.add_jobs(job.id);
    }
    row.fingerprints = fingerprints.SerializeAsString();
    write(row);
  }
}

}  // namespace gyre
