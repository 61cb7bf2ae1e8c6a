#include "services/protocol/commit_writer.h"

#include <algorithm>
#include <utility>

#include "services/protocol/packed.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using internal::Commit;
using internal::Progress;

// Of a run's payloads, and of its results. To read one job is to read its whole run.
constexpr size_t kMaxRunBytes = size_t{64} << 10;
// Joining a run copies a job's bytes once more, which only small ones repay.
constexpr size_t kMaxBytesToJoin = size_t{8} << 10;

// About what a job's own records take, beside its payload and result.
constexpr size_t kAcceptedBytes = 64;
constexpr size_t kChangedBytes = 24;

constexpr size_t kMaxReservedBytes = size_t{1} << 20;

// Gives the parts of an encoded spec that lie round its payload.
template <typename Visitor>
void ForEachSharedPart(std::string_view spec, Visitor visit) {
  size_t start = 0;
  for (Fields fields(spec); fields.Next();) {
    if (fields.field() != v1::JobSpec::kPayloadFieldNumber) continue;
    visit(spec.substr(start, fields.start() - start));
    start = fields.end();
  }
  visit(spec.substr(start));
}

// Whether a RunProgress can say all of it.
bool IsPlain(const Progress& progress) {
  return progress.errors().empty() && progress.deaths().empty() && !progress.has_suspicion() &&
         !progress.has_blame() && !progress.has_start() && !progress.has_workflow() &&
         !progress.has_parent() && !progress.started() && !progress.snoozed() &&
         !progress.has_reported() && progress.result().size() <= kMaxBytesToJoin;
}

bool IsNext(const ProgressRun& run, JobId id) {
  return run.count > 0 && run.count < kMaxJobsPerRun && id == IdInRun(run.first, run.count);
}

}  // namespace

void CommitWriter::Accept(JobId id, int64_t created_us, const SpecView& spec,
                          std::span<const std::string> callers, v1::JobStatus status,
                          uint64_t sort_key) {
  if (!spec.key().empty() || !spec.idempotency_key().empty() || !callers.empty() ||
      status != v1::JOB_STATUS_QUEUED || sort_key != TickOf(id) ||
      spec.payload().size() > kMaxBytesToJoin) {
    CloseAccepted();
    return AcceptAlone(id, created_us, spec, callers, status, sort_key);
  }
  if (!ContinuesAccepted(id, created_us, spec)) {
    CloseAccepted();
    accepted_ = {
        .first = id, .count = 0, .status = status, .sort_keys_ascend = true, .sort_key = sort_key};
    created_us_ = created_us;
    shared_spec_.clear();
    ForEachSharedPart(spec.encoded(), [this](std::string_view part) { shared_spec_.append(part); });
  }
  ++accepted_.count;
  PushBytes(payloads_, spec.payload());
  saved_bytes_ += kAcceptedBytes + shared_spec_.size();
}

bool CommitWriter::ContinuesAccepted(JobId id, int64_t created_us, const SpecView& spec) const {
  if (!IsNext(accepted_, id) || created_us != created_us_ || payloads_.size() >= kMaxRunBytes) {
    return false;
  }
  std::string_view expected = shared_spec_;
  bool same = true;
  ForEachSharedPart(spec.encoded(), [&](std::string_view part) {
    same = same && expected.starts_with(part);
    if (same) expected.remove_prefix(part.size());
  });
  return same && expected.empty();
}

void CommitWriter::CloseAccepted() {
  if (accepted_.count == 0) return;
  const JobRun run{.progress = accepted_,
                   .spec = shared_spec_,
                   .created_us = created_us_,
                   .payloads = payloads_};
  run.AppendToCommit(encoded_);
  accepted_.count = 0;
  payloads_.clear();
}

void CommitWriter::AcceptAlone(JobId id, int64_t created_us, const SpecView& spec,
                               std::span<const std::string> callers, v1::JobStatus status,
                               uint64_t sort_key) {
  using Record = internal::JobRecord;
  ShortMessage head, progress, tail;
  head.Fixed64(Record::kIdFieldNumber, id)
      .Varint(Record::kCreatedUsFieldNumber, created_us)
      .Length(Record::kSpecFieldNumber, spec.encoded().size());
  std::string chain;
  for (const std::string& caller : callers) AppendField(chain, Record::kCallersFieldNumber, caller);
  progress.Varint(Progress::kStatusFieldNumber, status)
      .Varint(Progress::kSortKeyFieldNumber, sort_key);
  tail.Message(Record::kProgressFieldNumber, progress);
  AppendFieldOfParts(encoded_, Commit::kAcceptedFieldNumber,
                     {head.encoded(), spec.encoded(), chain, tail.encoded()});
}

void CommitWriter::Change(JobId id, const Progress& progress) {
  if (!IsPlain(progress)) {
    CloseChanged();
    CloseAccepted();
    ShortMessage job;
    job.Fixed64(Progress::kJobFieldNumber, id);
    const size_t size = job.encoded().size() + progress.ByteSizeLong();
    encoded_.append(ShortMessage().Length(Commit::kProgressFieldNumber, size).encoded());
    return AppendSized(encoded_.append(job.encoded()), progress);
  }
  if (ContinuesChanged(id, progress)) {
    changed_.sort_keys_ascend = progress.sort_key() != changed_.sort_key;
    saved_bytes_ += kChangedBytes;
  } else {
    CloseChanged();
    changed_ = {.first = id,
                .count = 0,
                .status = progress.status(),
                .attempts = progress.attempts(),
                .sort_key = progress.sort_key()};
  }
  if (!progress.result().empty() || !results_.empty()) {
    // The jobs before the first that has a result have empty ones.
    if (results_.empty()) results_.append(changed_.count, '\0');
    PushBytes(results_, progress.result());
  }
  ++changed_.count;
}

bool CommitWriter::ContinuesChanged(JobId id, const Progress& progress) const {
  if (!IsNext(changed_, id) || progress.status() != changed_.status ||
      progress.attempts() != changed_.attempts || results_.size() >= kMaxRunBytes) {
    return false;
  }
  // The second job decides whether the sort keys ascend.
  return changed_.count == 1 ? progress.sort_key() - changed_.sort_key <= 1
                             : progress.sort_key() == changed_.SortKeyAt(changed_.count);
}

void CommitWriter::CloseChanged() {
  if (changed_.count == 0) return;
  // A job's acceptance must come before its changes.
  CloseAccepted();
  changed_.results = results_;
  changed_.AppendToCommit(encoded_);
  changed_.count = 0;
  results_.clear();
}

void CommitWriter::KeepReceipt(const Token& token, JobId job) {
  if (token.from_outbox) {
    ShortMessage receipt;
    receipt.Message(internal::TokenReceipt::kTokenFieldNumber, token.Encode())
        .Fixed64(internal::TokenReceipt::kJobFieldNumber, job);
    return AppendField(encoded_, Commit::kReceiptsFieldNumber, receipt.encoded());
  }
  if (token.sender != token_.sender || token.answered_below != token_.answered_below ||
      token.stream != token_.stream) {
    CloseReceipts();
  } else if (receipt_count_ > 0 && receipt_count_ < kMaxJobsPerRun && TickOf(receipt_job_) != 0 &&
             job == IdInRun(receipt_job_, receipt_count_) && token.sequence > token_.sequence &&
             token.sequence - token_.sequence == receipt_count_) {
    ++receipt_count_;
    return;
  }
  CloseReceiptRun();
  token_ = token;
  receipt_job_ = job;
  receipt_count_ = 1;
}

void CommitWriter::CloseReceiptRun() {
  if (receipt_count_ == 0) return;
  PushNumber(receipts_, token_.sequence);
  PushNumber(receipts_, receipt_job_);
  PushNumber(receipts_, std::exchange(receipt_count_, 0));
}

void CommitWriter::CloseReceipts() {
  CloseReceiptRun();
  if (receipts_.empty()) return;
  ShortMessage head;
  head.Message(internal::ReceiptRuns::kTokenFieldNumber, token_.Encode())
      .Length(internal::ReceiptRuns::kRunsFieldNumber, receipts_.size());
  AppendFieldOfParts(encoded_, Commit::kReceiptRunsFieldNumber, {head.encoded(), receipts_});
  receipts_.clear();
}

void CommitWriter::SetState(std::string_view kind, std::string_view key, uint64_t version,
                            std::string_view state) {
  using Record = internal::ActorRecord;
  AppendFieldOfParts(encoded_, Commit::kStatesFieldNumber,
                     {ShortMessage().Length(Record::kKindFieldNumber, kind.size()).encoded(), kind,
                      ShortMessage().Length(Record::kKeyFieldNumber, key.size()).encoded(), key,
                      ShortMessage()
                          .Varint(Record::kVersionFieldNumber, version)
                          .Length(Record::kStateFieldNumber, state.size())
                          .encoded(),
                      state});
}

void CommitWriter::AddOutboxMessage(std::string_view message) {
  AppendField(encoded_, Commit::kOutboxMessagesFieldNumber, message);
}

void CommitWriter::ChangeHistory(JobId job, internal::HistoryRow::Change change,
                                 std::string_view key, std::string_view value) {
  using Row = internal::HistoryRow;
  AppendFieldOfParts(
      encoded_, Commit::kHistoryRowsFieldNumber,
      {ShortMessage()
           .Fixed64(Row::kJobFieldNumber, job)
           .Varint(Row::kChangeFieldNumber, change)
           .Length(Row::kKeyFieldNumber, key.size())
           .encoded(),
       key, ShortMessage().Length(Row::kValueFieldNumber, value.size()).encoded(), value});
}

void CommitWriter::Erase(JobId job) {
  encoded_.append(ShortMessage().Fixed64(Commit::kErasedFieldNumber, job).encoded());
}

void CommitWriter::SetFlowRow(const internal::FlowRow& row) {
  AppendField(encoded_, Commit::kFlowRowsFieldNumber, row);
}

void CommitWriter::TakeFromInbox(std::span<const uint64_t> rows) {
  std::string list;
  for (const uint64_t row : rows) PushNumber(list, row);
  AppendField(encoded_, Commit::kTakenFromInboxFieldNumber, list);
}

void CommitWriter::SetSchedule(const v1::Schedule& schedule) {
  AppendField(encoded_, Commit::kSchedulesFieldNumber, schedule);
}

std::string CommitWriter::Finish(uint64_t last_tick) {
  CloseAccepted();
  CloseChanged();
  CloseReceipts();
  AppendVarint(encoded_, Commit::kLastTickFieldNumber, last_tick);
  saved_bytes_ = 0;
  std::string commit = std::exchange(encoded_, {});
  // The next is likely to be as large, and growing would copy it again and again.
  encoded_.reserve(std::min(commit.size(), kMaxReservedBytes));
  return commit;
}

}  // namespace gyre
