// Encoded messages, from clients, workers and other kernels.

#include <cmath>

#include "services/json/job_line.h"
#include "services/protocol/batches.h"
#include "services/protocol/notes.h"
#include "services/protocol/spec.h"
#include "services/protocol/submit_stream.h"
#include "services/protocol/times.h"
#include "services/protocol/wire.h"
#include "services/protocol/work_stream.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/subjects.h"

namespace gyre {
namespace {

// It finds in what Protobuf writes what Protobuf does.
bool EncodedSpec(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  v1::JobSpec job;
  Spec spec;
  const bool read = spec.Read(input);
  if (read) spec.ForEachMetadatum([](std::string_view, std::string_view) {});
  if (!job.ParseFromString(input)) return false;
  job.DiscardUnknownFields();
  job.set_priority(job.priority() % 101);
  spec = Spec(job);
  v1::JobSpec found;
  spec.AddMetadataTo(*found.mutable_metadata());
  Require(spec.kind() == job.kind() && spec.key() == job.key() && spec.payload() == job.payload() &&
          spec.idempotency_key() == job.idempotency_key() && spec.priority() == job.priority() &&
          spec.max_attempts() == job.max_attempts() && spec.has_timeout() == job.has_timeout() &&
          spec.timeout().seconds() == job.timeout().seconds() &&
          spec.has_start() == (job.start_case() != v1::JobSpec::START_NOT_SET) &&
          found.metadata_size() == job.metadata_size());
  Require(spec.group() == job.group() && spec.has_debounce() == job.has_debounce() &&
          spec.debounce().key() == job.debounce().key() &&
          spec.has_expire_after() == job.has_expire_after() &&
          spec.expire_after().seconds() == job.expire_after().seconds());
  for (const auto& [name, value] : job.metadata()) Require(found.metadata().at(name) == value);
  return true;
}

std::string ExampleSpec() {
  v1::JobSpec job;
  Require(ParseJobLine(kExampleJob, job).ok());
  return job.SerializeAsString();
}

// Protobuf drops whatever a tag of five bytes has beyond 32 bits, where Fields refuses the tag. No
// encoder writes one.
bool MayHaveOversizedTag(const std::string& input) {
  int continued = 0;
  for (const char each : input) {
    const auto byte = static_cast<uint8_t>(each);
    if (continued >= 4 && byte >= 0x10 && byte < 0x80) return true;
    continued = byte >= 0x80 ? continued + 1 : 0;
  }
  return false;
}

// It takes what Protobuf takes, and whatever it lets through passes the check.
bool SubmittedBatch(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  const Limits limits{.max_payload_bytes = 64};
  const absl::StatusOr<SubmitBatch> batch = ReadSubmitBatch(input, limits);
  v1::SubmitStreamRequest request;
  if (request.ParseFromString(input) && request.tables().empty() && request.jobs_size() < 100) {
    const absl::StatusOr<SubmitBatch> taken =
        MayHaveOversizedTag(input) ? ReadSubmitBatch(request.SerializeAsString(), limits) : batch;
    Require(taken.ok() && taken->size() == static_cast<size_t>(request.jobs_size()));
  }
  if (!Accepted(batch.status())) return false;
  for (const auto& [index, reason] : batch->refusals) Require(!Accepted(reason));
  for (const SubmittedJob& job : batch->jobs) {
    v1::JobSpec decoded;
    Require(Decode(job.spec.encoded(), decoded) && CheckJob(decoded, limits).ok());
    Require(decoded.payload() == job.spec.payload() && decoded.key() == job.spec.key());
  }
  return true;
}

std::string ExampleSubmittedBatch() {
  v1::SubmitStreamRequest request;
  Require(ParseJobLine(kExampleJob, *request.add_jobs()).ok());
  v1::JobTable& table = *request.add_tables();
  table.mutable_shared()->set_kind("a");
  table.add_payloads("payload");
  table.add_keys("key");
  return request.SerializeAsString();
}

// It takes what Protobuf takes, and accounts for every outcome.
bool WorkersBatch(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  absl::StatusOr<v1::WorkRequest> batch = ReadWorkRequest(input);
  if (input.size() < kMaxWorkItems) Require(batch.ok() == v1::WorkRequest().ParseFromString(input));
  if (!Accepted(batch.status())) return false;
  const size_t count = CountOutcomes(*batch);
  std::vector<v1::Lease> malformed;
  const absl::StatusOr<std::vector<Outcome>> outcomes = TakeOutcomes(*batch, malformed);
  if (!Accepted(outcomes.status())) return false;
  Require(outcomes->size() + malformed.size() == count);
  return true;
}

std::string ExampleWorkersBatch() {
  v1::WorkRequest request;
  request.mutable_hello()->add_kinds("a");
  v1::Outcome& outcome = *request.add_outcomes();
  WriteLease({1, 2}, *outcome.mutable_lease());
  outcome.mutable_success()->add_events("event");
  v1::SuccessTable& table = *request.add_successes();
  table.mutable_leases()->add_jobs(3);
  table.mutable_leases()->add_numbers(4);
  table.add_results("result");
  return request.SerializeAsString();
}

// A step loses nothing in the plain form that it takes between kernels, but for parts of a
// microsecond.
bool WorkersStep(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  v1::Operation operation;
  if (!operation.ParseFromString(input)) return false;
  const v1::Operation sent = operation;
  const std::optional<NewStep> step = TakeNewStep({1, 2}, operation);
  if (!step.has_value()) return false;
  const v1::Operation made = OperationOf(*step);
  const v1::NewEntry& before = sent.record();
  const v1::NewEntry& after = made.record();
  Require(made.number() == sent.number() && after.type() == before.type() &&
          after.name() == before.name() && after.occurrence() == before.occurrence() &&
          after.parallel() == before.parallel());
  Require(after.step().status() == before.step().status() &&
          after.step().has_position() == before.step().has_position() &&
          after.step().result() == before.step().result() &&
          after.step().encoding() == before.step().encoding() &&
          MicrosOf(after.step().took()) == MicrosOf(before.step().took()));
  return true;
}

std::string ExampleStep() {
  return OperationOf({{1, 2}, 3, 4, true, 1'500'000, "name", "result", "json"}).SerializeAsString();
}

// Whatever a worker sends is cut to the limits.
bool WorkersNotes(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  v1::Notes notes;
  if (!notes.ParseFromString(input)) return false;
  FitNotes(notes);
  Require(notes.times_us_size() == notes.lines_size() &&
          static_cast<size_t>(notes.lines_size()) <= kMaxLogLines);
  const v1::JobProgress& progress = notes.progress();
  Require(std::isfinite(progress.done()) && std::isfinite(progress.total()) &&
          progress.note().size() <= kMaxProgressNoteBytes);
  RequireSendable(notes);
  return true;
}

std::string ExampleNotes() {
  v1::Notes notes;
  notes.set_first_line(7);
  notes.add_lines("first");
  notes.add_lines("second");
  notes.add_times_us(1);
  notes.mutable_progress()->set_done(2.5);
  notes.mutable_progress()->set_total(10);
  notes.mutable_progress()->set_note(std::string(kMaxProgressNoteBytes - 1, 'x') + "\xc3\xa9");
  return notes.SerializeAsString();
}

template <typename Message>
bool PeerBatchOf(const std::string& input) {
  std::vector<Message> batch, again;
  if (!DecodeBatch(input, batch)) return false;
  std::string encoded;
  for (const Message& message : batch) AppendTo(encoded, message);
  Require(DecodeBatch(encoded, again) && again.size() == batch.size());
  return true;
}

bool PeerBatch(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  const bool as_requests = PeerBatchOf<Request>(input);
  const bool as_replies = PeerBatchOf<Reply>(input);
  return as_requests || as_replies;
}

std::string ExamplePeerBatch() {
  Submission submission{.token = {.sender = 1}};
  submission.jobs = ReadSubmitBatch(ExampleSubmittedBatch(), {}).value().jobs;
  std::string batch;
  AppendTo(batch, Request{1, 2, false, std::make_shared<RequestBody>(submission)});
  AppendTo(batch,
           Request{1, 2, false, std::make_shared<RequestBody>(Completion{{{.result = "r"}}})});
  return batch;
}

}  // namespace

FuzzTargetsByName BatchTargets() {
  return {
      {"notes", {WorkersNotes, ExampleNotes()}},
      {"peer-batch", {PeerBatch, ExamplePeerBatch()}},
      {"spec", {EncodedSpec, ExampleSpec()}},
      {"submitted-batch", {SubmittedBatch, ExampleSubmittedBatch()}},
      {"workers-batch", {WorkersBatch, ExampleWorkersBatch()}},
      {"workers-step", {WorkersStep, ExampleStep()}},
  };
}

}  // namespace gyre
