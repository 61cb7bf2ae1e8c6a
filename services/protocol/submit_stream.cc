#include "services/protocol/submit_stream.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "services/common/text.h"
#include "services/protocol/wire.h"

namespace gyre {
namespace {

using v1::JobSpec;
using v1::JobTable;
using v1::SubmitStreamRequest;
using v1::SubmitStreamResponse;

// Beyond one payload. A table's shared fields count once for each of its jobs.
constexpr size_t kMaxExpandedBytes = size_t{64} << 20;
constexpr size_t kRowBytes = 40;

// What tells one job from its neighbours.
struct Row {
  std::string_view payload;
  std::string_view key;
  std::string_view idempotency_key;
};

// Jobs come in runs that share all but a Row, in either form. What they share is checked once.
class BatchReader {
 public:
  BatchReader(SubmitBatch& batch, const Limits& limits) : batch_(batch), limits_(limits) {}

  absl::Status AddJob(std::string_view encoded) {
    Row row;
    scratch_.clear();
    Fields fields(encoded);
    while (fields.Next()) {
      const int field = fields.has_bytes() ? fields.field() : 0;
      if (field == JobSpec::kPayloadFieldNumber) {
        row.payload = fields.bytes();
      } else if (field == JobSpec::kKeyFieldNumber) {
        row.key = fields.bytes();
      } else if (field == JobSpec::kIdempotencyKeyFieldNumber) {
        row.idempotency_key = fields.bytes();
      } else {
        scratch_.append(encoded, fields.start(), fields.end() - fields.start());
      }
    }
    return fields.ok() && Share(scratch_) ? Add(row) : MalformedBatch();
  }

  absl::Status AddTable(std::string_view encoded) {
    std::vector<std::string_view> payloads, keys, idempotency_keys;
    scratch_.clear();
    Fields fields(encoded);
    while (fields.Next()) {
      const int field = fields.has_bytes() ? fields.field() : 0;
      if (field == JobTable::kSharedFieldNumber) scratch_.append(fields.bytes());
      auto* column = field == JobTable::kPayloadsFieldNumber          ? &payloads
                     : field == JobTable::kKeysFieldNumber            ? &keys
                     : field == JobTable::kIdempotencyKeysFieldNumber ? &idempotency_keys
                                                                      : nullptr;
      if (column == nullptr) continue;
      if (column->size() == kMaxJobsPerBatch) return TooMany();
      column->push_back(fields.bytes());
    }
    if (!fields.ok() || !Share(scratch_)) return MalformedBatch();
    if (!shared_.payload().empty() || !shared_.key().empty() ||
        !shared_.idempotency_key().empty()) {
      return absl::InvalidArgumentError(
          "a table's shared job has a payload, a key or an idempotency key");
    }
    for (const auto* column : {&keys, &idempotency_keys}) {
      if (!column->empty() && column->size() != payloads.size()) {
        return absl::InvalidArgumentError("a table's columns are of unequal length");
      }
    }
    batch_.jobs.reserve(batch_.jobs.empty() ? payloads.size() : 0);
    absl::Status status;
    for (size_t i = 0; i < payloads.size() && status.ok(); ++i) {
      status = Add({payloads[i], keys.empty() ? "" : keys[i],
                    idempotency_keys.empty() ? "" : idempotency_keys[i]});
    }
    return status;
  }

  static absl::Status TooMany() {
    return absl::InvalidArgumentError(
        absl::StrCat("a batch is over the limit of ", kMaxJobsPerBatch, " jobs"));
  }

 private:
  bool Share(const std::string& encoded) {
    if (shared_as_sent_ == encoded) return true;
    JobSpec job;
    if (!Decode(encoded, job)) return false;
    // They would escape every limit, and could nest too deeply for a record around them.
    job.DiscardUnknownFields();
    shared_is_good_ = CheckJob(job, limits_).ok();
    shared_ = Spec(job);
    shared_as_sent_ = encoded;
    return true;
  }

  absl::Status Add(const Row& row) {
    if (batch_.size() == kMaxJobsPerBatch) return TooMany();
    if (!IsUtf8(row.key) || !IsUtf8(row.idempotency_key)) return MalformedBatch();
    expanded_bytes_ += shared_.encoded().size() + row.payload.size();
    if (expanded_bytes_ > kMaxExpandedBytes + limits_.max_payload_bytes) {
      return absl::InvalidArgumentError("a batch's tables stand for over 64 MiB of jobs");
    }
    if (shared_is_good_ && row.payload.size() <= limits_.max_payload_bytes &&
        std::max(row.key.size(), row.idempotency_key.size()) <= kMaxKeyBytes &&
        !row.idempotency_key.starts_with(kCallKeyPrefix) &&
        (row.idempotency_key.empty() || !shared_.has_debounce())) {
      batch_.jobs.push_back({.sequence = batch_.size(),
                             .spec = Spec(shared_, row.payload, row.key, row.idempotency_key)});
      return absl::OkStatus();
    }
    JobSpec job = shared_.Decoded();
    job.mutable_payload()->assign(row.payload);
    job.mutable_key()->assign(row.key);
    job.mutable_idempotency_key()->assign(row.idempotency_key);
    batch_.refusals.emplace_back(batch_.size(), CheckJob(job, limits_));
    return absl::OkStatus();
  }

  SubmitBatch& batch_;
  const Limits& limits_;
  std::string scratch_;
  std::optional<std::string> shared_as_sent_;
  Spec shared_;
  bool shared_is_good_ = false;
  size_t expanded_bytes_ = 0;
};

void AppendTime(std::string& encoded, int field, uint64_t micros) {
  using google::protobuf::Timestamp;
  ShortMessage time;
  time.Varint(Timestamp::kSecondsFieldNumber, micros / 1'000'000)
      .Varint(Timestamp::kNanosFieldNumber, micros % 1'000'000 * 1000);
  AppendField(encoded, field, time.encoded());
}

void AppendJob(std::string& encoded, const JobNews& news) {
  using v1::Job;
  const NestedField job(encoded, v1::Report::kJobFieldNumber);
  AppendField(encoded, Job::kIdFieldNumber, JobIdText(news.id).view());
  AppendField(encoded, Job::kKindFieldNumber, news.spec.kind());
  if (!news.spec.key().empty()) AppendField(encoded, Job::kKeyFieldNumber, news.spec.key());
  AppendVarint(encoded, Job::kStatusFieldNumber, news.status);
  if (news.attempts != 0) AppendVarint(encoded, Job::kAttemptFieldNumber, news.attempts);
  if (!news.result.empty()) AppendField(encoded, Job::kResultFieldNumber, news.result);
  AppendTime(encoded, Job::kCreatedFieldNumber, news.created_us);
  if (IsFinished(news.status)) AppendTime(encoded, Job::kFinishedFieldNumber, news.finished_us);
  if (news.unserved) AppendVarint(encoded, Job::kUnservedFieldNumber, 1);
  if (!news.spec.group().empty()) AppendField(encoded, Job::kGroupFieldNumber, news.spec.group());
  if (const int priority = news.spec.priority(); priority != 0) {
    AppendVarint(encoded, Job::kPriorityFieldNumber, WireFormat::ZigZagEncode32(priority));
  }
}

}  // namespace

absl::Status MalformedBatch() {
  return absl::InvalidArgumentError("a batch is malformed, or has text that is not UTF-8");
}

absl::StatusOr<SubmitBatch> ReadSubmitBatch(std::string_view encoded, const Limits& limits) {
  std::vector<std::string_view> jobs, tables;
  std::string rest;
  Fields fields(encoded);
  while (fields.Next()) {
    const int field = fields.has_bytes() ? fields.field() : 0;
    if (field == SubmitStreamRequest::kJobsFieldNumber) {
      jobs.push_back(fields.bytes());
    } else if (field == SubmitStreamRequest::kTablesFieldNumber) {
      tables.push_back(fields.bytes());
    } else {
      rest.append(encoded, fields.start(), fields.end() - fields.start());
    }
    if (jobs.size() + tables.size() > kMaxJobsPerBatch) return BatchReader::TooMany();
  }
  SubmitBatch batch;
  if (!fields.ok() || !Decode(rest, batch.rest)) return MalformedBatch();
  if (batch.rest.resume_waits().size() > kMaxJobsPerBatch) return BatchReader::TooMany();
  batch.jobs.reserve(jobs.size());
  BatchReader reader(batch, limits);
  for (const std::string_view job : jobs) {
    if (absl::Status status = reader.AddJob(job); !status.ok()) return status;
  }
  for (const std::string_view table : tables) {
    if (absl::Status status = reader.AddTable(table); !status.ok()) return status;
  }
  return batch;
}

void ReportWriter::UseCompactForm() {
  if (std::exchange(compact_, true)) return;
  AppendVarint(encoded_, SubmitStreamResponse::kCompactFieldNumber, 1);
}

void ReportWriter::Add(uint64_t sequence, v1::Report& report) {
  report.set_sequence(sequence);
  AppendField(encoded_, SubmitStreamResponse::kReportsFieldNumber, report);
}

void ReportWriter::Add(JobNews& news) {
  if (compact_) return AddToTable(news);
  const NestedField report(encoded_, SubmitStreamResponse::kReportsFieldNumber);
  AppendVarint(encoded_, v1::Report::kSequenceFieldNumber, news.tag);
  AppendJob(encoded_, news);
}

void ReportWriter::AddToTable(JobNews& news) {
  table_bytes_ += kRowBytes + news.result.size();
  const auto add_to = [&news](auto& table) {
    table.add_sequences(news.tag);
    table.add_ids(news.id);
    table.add_created_us(news.created_us);
  };
  if (IsFinished(news.status)) {
    v1::SucceededTable& table = *tables_.mutable_succeeded();
    add_to(table);
    table.add_finished_us(news.finished_us);
    table.add_attempts(news.attempts);
    table.add_results(std::move(news.result));
  } else {
    v1::AcceptedTable& table = *tables_.mutable_accepted();
    add_to(table);
    table.add_statuses(news.status);
    table.add_unserved(news.unserved);
  }
}

std::string ReportWriter::Take() {
  if (std::exchange(table_bytes_, 0) > 0) std::exchange(tables_, {}).AppendToString(&encoded_);
  return std::exchange(encoded_, {});
}

std::string ReportWriter::HeadOf(uint64_t sequence, size_t report_bytes) {
  ShortMessage own, head;
  own.Varint(v1::Report::kSequenceFieldNumber, sequence);
  head.Length(SubmitStreamResponse::kReportsFieldNumber, own.encoded().size() + report_bytes);
  return std::string(head.encoded()).append(own.encoded());
}

}  // namespace gyre
