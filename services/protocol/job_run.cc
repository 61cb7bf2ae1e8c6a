#include "services/protocol/job_run.h"

#include <initializer_list>
#include <utility>

#include "services/protocol/packed.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::Commit;
using internal::JobRecord;
using internal::Progress;
using internal::RunProgress;
using internal::RunRecord;

// For a message that is not a field of another.
constexpr int kBare = 0;

void AppendParts(std::string& encoded, int field, std::initializer_list<std::string_view> parts) {
  if (field != kBare) return AppendFieldOfParts(encoded, field, parts);
  size_t size = encoded.size();
  for (const std::string_view part : parts) size += part.size();
  encoded.reserve(size);
  for (const std::string_view part : parts) encoded.append(part);
}

// A RunProgress, or for one job a Progress without its job, in two parts.
struct EncodedProgress {
  explicit EncodedProgress(const ProgressRun& run) {
    if (run.count > 1) {
      numbers.Fixed64(RunProgress::kFirstJobFieldNumber, run.first)
          .Varint(RunProgress::kJobsFieldNumber, run.count)
          .Varint(RunProgress::kStatusFieldNumber, run.status)
          .Varint(RunProgress::kSortKeyFieldNumber, run.sort_key)
          .Varint(RunProgress::kAttemptsFieldNumber, run.attempts)
          .Varint(RunProgress::kSortKeysAscendFieldNumber, run.sort_keys_ascend ? 1 : 0)
          .Length(RunProgress::kResultsFieldNumber, run.results.size());
      bytes = run.results;
    } else if (!run.whole.empty()) {
      bytes = run.whole;
    } else {
      numbers.Varint(Progress::kStatusFieldNumber, run.status)
          .Varint(Progress::kSortKeyFieldNumber, run.sort_key);
      if (run.attempts != 0) numbers.Varint(Progress::kAttemptsFieldNumber, run.attempts);
      std::string_view results = run.results;
      bytes = PopBytes(results);
      if (!bytes.empty()) numbers.Length(Progress::kResultFieldNumber, bytes.size());
    }
  }

  size_t size() const { return numbers.encoded().size() + bytes.size(); }

  ShortMessage numbers;
  std::string_view bytes;
};

void AppendRecord(const JobRun& run, std::string& encoded, int job_field, int run_field) {
  const EncodedProgress progress(run.progress);
  if (run.count() > 1) {
    return AppendParts(
        encoded, run_field,
        {ShortMessage()
             .Varint(RunRecord::kCreatedUsFieldNumber, run.created_us)
             .Length(RunRecord::kSpecFieldNumber, run.spec.size())
             .encoded(),
         run.spec,
         ShortMessage().Length(RunRecord::kPayloadsFieldNumber, run.payloads.size()).encoded(),
         run.payloads,
         ShortMessage().Length(RunRecord::kProgressFieldNumber, progress.size()).encoded(),
         progress.numbers.encoded(), progress.bytes});
  }
  ShortMessage before_progress;
  before_progress.Length(JobRecord::kProgressFieldNumber, progress.size());
  if (!run.head.empty()) {
    return AppendParts(
        encoded, job_field,
        {run.head, before_progress.encoded(), progress.numbers.encoded(), progress.bytes});
  }
  std::string_view payloads = run.payloads;
  const std::string_view payload = PopBytes(payloads);
  ShortMessage before_spec, before_payload;
  if (!payload.empty()) before_payload.Length(v1::JobSpec::kPayloadFieldNumber, payload.size());
  before_spec.Fixed64(JobRecord::kIdFieldNumber, run.first())
      .Varint(JobRecord::kCreatedUsFieldNumber, run.created_us)
      .Length(JobRecord::kSpecFieldNumber,
              run.spec.size() + before_payload.encoded().size() + payload.size());
  AppendParts(encoded, job_field,
              {before_spec.encoded(), run.spec, before_payload.encoded(), payload,
               before_progress.encoded(), progress.numbers.encoded(), progress.bytes});
}

}  // namespace

bool ProgressRun::ReadOne(std::string_view encoded) {
  *this = {.whole = encoded};
  Fields fields(encoded);
  while (fields.Next()) {
    switch (fields.field()) {
      case Progress::kJobFieldNumber:
        if (fields.start() != 0) return false;
        first = fields.number();
        whole.remove_prefix(fields.end());
        break;
      case Progress::kStatusFieldNumber:
        status = static_cast<v1::JobStatus>(fields.number());
        break;
      case Progress::kSortKeyFieldNumber:
        sort_key = fields.number();
        break;
      case Progress::kAttemptsFieldNumber:
        attempts = fields.number();
        break;
      case Progress::kResultFieldNumber:
        break;
      default:
        has_details = true;
    }
  }
  return fields.ok();
}

bool ProgressRun::ReadRun(std::string_view encoded) {
  *this = {};
  Fields fields(encoded);
  while (fields.Next()) {
    switch (fields.field()) {
      case RunProgress::kFirstJobFieldNumber:
        first = fields.number();
        break;
      case RunProgress::kJobsFieldNumber:
        count = fields.number();
        break;
      case RunProgress::kStatusFieldNumber:
        status = static_cast<v1::JobStatus>(fields.number());
        break;
      case RunProgress::kSortKeyFieldNumber:
        sort_key = fields.number();
        break;
      case RunProgress::kAttemptsFieldNumber:
        attempts = fields.number();
        break;
      case RunProgress::kSortKeysAscendFieldNumber:
        sort_keys_ascend = fields.number() != 0;
        break;
      case RunProgress::kResultsFieldNumber:
        results = fields.bytes();
        break;
      default:
        return false;
    }
  }
  return fields.ok() && count > 1 && count <= kMaxJobsPerRun && last() > first &&
         (results.empty() || IsListOf(results, count));
}

void ProgressRun::AppendToCommit(std::string& commit) const {
  const EncodedProgress progress(*this);
  ShortMessage job;
  if (count == 1) job.Fixed64(Progress::kJobFieldNumber, first);
  AppendParts(commit, count == 1 ? Commit::kProgressFieldNumber : Commit::kRunProgressFieldNumber,
              {job.encoded(), progress.numbers.encoded(), progress.bytes});
}

ProgressRun ProgressRun::TakeFront(uint32_t jobs) {
  ProgressRun front = *this;
  front.count = jobs;
  front.results = jobs == count ? std::exchange(results, {}) : PopList(results, jobs);
  first = IdInRun(first, jobs);
  sort_key = SortKeyAt(jobs);
  count -= jobs;
  return front;
}

bool JobRun::Read(std::string_view record) {
  *this = {};
  JobId id = 0;
  // Either kind of record ends with its progress.
  for (Fields fields(record); fields.Next();) {
    switch (fields.field()) {
      case JobRecord::kIdFieldNumber:
        id = fields.number();
        break;
      case JobRecord::kSpecFieldNumber:
      case RunRecord::kSpecFieldNumber:
        spec = fields.bytes();
        break;
      case JobRecord::kCreatedUsFieldNumber:
      case RunRecord::kCreatedUsFieldNumber:
        created_us = static_cast<int64_t>(fields.number());
        break;
      case JobRecord::kCallersFieldNumber:
        has_callers = true;
        break;
      case RunRecord::kPayloadsFieldNumber:
        payloads = fields.bytes();
        break;
      case JobRecord::kProgressFieldNumber:
        head = record.substr(0, fields.start());
        if (id == 0 || !progress.ReadOne(fields.bytes())) return false;
        progress.first = id;
        return fields.end() == record.size() && payloads.empty();
      case RunRecord::kProgressFieldNumber:
        return fields.end() == record.size() && id == 0 && !has_callers &&
               progress.ReadRun(fields.bytes()) && first() != 0 && IsListOf(payloads, count());
      default:
        return false;
    }
  }
  return false;
}

std::string JobRun::Record() const {
  std::string record;
  AppendRecord(*this, record, kBare, kBare);
  return record;
}

void JobRun::AppendToCommit(std::string& commit) const {
  AppendRecord(*this, commit, Commit::kAcceptedFieldNumber, Commit::kAcceptedRunsFieldNumber);
}

void JobRun::AppendToBlock(std::string& block) const {
  AppendRecord(*this, block, internal::ArchiveBlock::kJobsFieldNumber,
               internal::ArchiveBlock::kRunsFieldNumber);
}

JobRun JobRun::TakeFront(uint32_t jobs) {
  JobRun front = *this;
  front.payloads = jobs == count() ? std::exchange(payloads, {}) : PopList(payloads, jobs);
  front.progress = progress.TakeFront(jobs);
  return front;
}

std::optional<JobRun> JobRun::Only(JobId id) const {
  if (!progress.Holds(id)) return {};
  JobRun rest = *this;
  if (id != first()) rest.TakeFront(TickOf(id) - TickOf(first()));
  return rest.TakeFront(1);
}

}  // namespace gyre
