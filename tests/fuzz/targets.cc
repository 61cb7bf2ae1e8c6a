#include "tests/fuzz/targets.h"

#include <sys/socket.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "gyre/internal/control.pb.h"
#include "kernel/testing.h"
#include "services/common/duration.h"
#include "services/common/error_cause.h"
#include "services/common/job_id.h"
#include "services/common/text.h"
#include "services/http/connection.h"
#include "services/http/site_check.h"
#include "services/json/filter_fields.h"
#include "services/json/flow_bodies.h"
#include "services/json/flow_fields.h"
#include "services/json/job_fields.h"
#include "services/json/job_line.h"
#include "services/json/token_fields.h"
#include "services/protocol/access_requests.h"
#include "services/protocol/batches.h"
#include "services/protocol/channel.h"
#include "services/protocol/flow_requests.h"
#include "services/protocol/notes.h"
#include "services/protocol/search_requests.h"
#include "services/protocol/spec.h"
#include "services/protocol/submit_stream.h"
#include "services/protocol/trace_context.h"
#include "services/protocol/work_stream.h"
#include "services/schedules/cron.h"
#include "services/security/access.h"
#include "services/security/tokens.h"
#include "services/store/checkpoint/block_eraser.h"
#include "services/store/checkpoint/job_changes.h"
#include "services/store/error.h"
#include "services/store/journal/net_effect.h"
#include "services/store/postgres/url.h"
#include "services/supervisor/web/idempotency_header.h"

namespace gyre {
namespace {

using namespace std::string_literals;

constexpr char kExampleJob[] =
    R"({"kind":"a","key":"\u00e9","payload":{"x":[1,2.5e3,null]},"delay":"1s","priority":-3,)"
    R"("max_attempts":"unlimited","timeout":"2m","metadata":{"a":"b"}})";
constexpr char kExampleDebouncedJob[] =
    R"({"kind":"a","group":"\u00e9","debounce":"d","window":"1s","max_wait":"1m",)"
    R"("expire_after":"1h"})";

void Require(bool holds) {
  if (!holds) std::abort();
}

// What is accepted must reach its reader intact. Protobuf would refuse a string that is not UTF-8.
template <typename Message>
void RequireSendable(const Message& message) {
  Require(Message().ParseFromString(message.SerializeAsString()));
}

// A refusal is shown to people, so it must not carry their bytes raw.
bool Accepted(const absl::Status& status) {
  const std::string message(status.message());
  Require(Printable(message) == message);
  return status.ok();
}

bool Text(const std::string& input) {
  const std::string shown = Printable(input);
  Require(IsUtf8(shown) && Printable(shown) == shown && IsUtf8(Quoted(input)));
  return true;
}

bool Duration(const std::string& input) {
  const absl::StatusOr<absl::Duration> duration = ParseDuration(input);
  if (!Accepted(duration.status())) return false;
  Require(*duration >= absl::ZeroDuration() && *duration != absl::InfiniteDuration());
  return true;
}

bool Time(const std::string& input) { return Accepted(ParseTime(input).status()); }

bool IdOfJob(const std::string& input) {
  const std::optional<JobId> id = ParseJobId(input);
  if (!id.has_value()) return false;
  Require(FormatJobId(*id) == absl::AsciiStrToLower(input));
  return true;
}

bool TraceParent(const std::string& input) {
  const std::string_view trace = TraceIdOf(input);
  if (trace.empty()) return false;
  Require(trace.size() == 32 && trace.find_first_not_of("0123456789abcdef") == trace.npos);
  return true;
}

bool ErrorCause(const std::string& input) {
  const std::string cause = CauseOf(input);
  Require(cause.size() <= input.size() && std::ranges::none_of(cause, absl::ascii_isdigit));
  Require(IsUtf8(cause) || !IsUtf8(input));
  return true;
}

// Each line is the name of a field, a space and its text.
bool Filter(const std::string& input) {
  v1::JobFilter filter;
  for (const absl::string_view line : absl::StrSplit(input, '\n')) {
    const std::pair<std::string, std::string> part = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    for (const FilterField& field : FilterFields()) {
      if (part.first == field.parameter && !Accepted(field.set(part.second, filter))) return false;
    }
  }
  v1::FindJobsRequest find;
  *find.mutable_filter() = filter;
  if (!Accepted(SearchOf(find).status())) return false;
  RequireSendable(filter);
  return true;
}

bool Schedule(const std::string& input) {
  const absl::StatusOr<Cron> cron = Cron::Parse(input, "Europe/Berlin");
  const absl::Time from = absl::FromUnixSeconds(1'900'000'000);
  if (!Accepted(cron.status())) return false;
  Require(cron->Next(from).value_or(absl::InfiniteFuture()) > from);
  return true;
}

bool JobLine(const std::string& input) {
  v1::JobSpec job;
  if (!Accepted(ParseJobLine(input, job))) return false;
  RequireSendable(job);
  return true;
}

// What is shown of a limit can be set again.
bool Rate(const std::string& input) {
  const absl::StatusOr<v1::Rate> rate = ParseRate(input);
  if (!Accepted(rate.status())) return false;
  const absl::StatusOr<v1::Rate> again = ParseRate(RateText(*rate));
  Require(again.ok() && again->SerializeAsString() == rate->SerializeAsString());
  return true;
}

bool CheckBody(const absl::Status& parsed, const internal::FlowChange& change) {
  if (!Accepted(parsed) || !Accepted(CheckFlowChange(change))) return false;
  RequireSendable(change);
  return true;
}

bool LimitBody(const std::string& input) {
  internal::FlowChange change;
  change.mutable_set_limit()->set_name("a");
  return CheckBody(ParseLimit(input, *change.mutable_set_limit()), change);
}

bool GroupBody(const std::string& input) {
  internal::FlowChange change;
  return CheckBody(ParseGroupSettings(input, *change.mutable_set_group()), change);
}

bool SelectionBody(const std::string& input) {
  internal::FlowChange change;
  return CheckBody(ParseSelection(input, *change.mutable_pause()), change);
}

bool KindBody(const std::string& input) {
  internal::FlowChange change;
  v1::KindSettings& kind = *change.mutable_set_kind()->mutable_settings();
  kind.set_kind("a");
  return CheckBody(ParseKindSettings(input, kind), change);
}

bool TokenBody(const std::string& input) {
  v1::CreateTokenRequest token;
  if (!Accepted(ParseNewToken(input, token))) return false;
  const absl::StatusOr<internal::Request> request = CreationOf(token, "digest");
  if (!Accepted(request.status())) return false;
  RequireSendable(*request);
  return true;
}

bool ScheduleBody(const std::string& input) {
  v1::Schedule schedule;
  if (!Accepted(ParseSchedule(input, schedule))) return false;
  RequireSendable(schedule);
  return true;
}

// A job that has been erased is not there to be erased again.
bool ArchiveBlock(const std::string& input) {
  const BlockEraser eraser({MakeJobId(6, 0)});
  try {
    const std::optional<BlockEraser::Block> kept = eraser.Erase("", input);
    Require(!kept.has_value() || !eraser.Erase("", kept->jobs).has_value());
    return kept.has_value();
  } catch (const StoreError& error) {
    Require(absl::IsDataLoss(error.status()));
    return false;
  }
}

bool IdempotencyHeader(const std::string& input) {
  v1::JobSpec job;
  job.set_kind("a");
  if (!Accepted(ApplyIdempotencyHeader({input}, job))) return false;
  Require(!job.idempotency_key().empty() && IsUtf8(job.idempotency_key()));
  return true;
}

bool SocketAddress(const std::string& input) {
  const absl::StatusOr<Address> address = Address::Parse(input);
  if (!address.ok()) return false;
  Require(Address::Parse(address->ToString()).ok());
  return true;
}

bool TokenFile(const std::string& input) { return Accepted(ParseTokenFile(input).status()); }

// Only a header that has the token lets its sender in.
bool Authorization(const std::string& input) {
  internal::Secrets secrets;
  secrets.add_token_digests(DigestOfToken("secret"));
  if (!Accepted(Admit(secrets, Access::kRead, {.authorization = input}).status())) return false;
  Require(absl::StripAsciiWhitespace(input.substr(input.find(' '))) == "secret");
  return true;
}

bool PostgresUrl(const std::string& input) {
  return Accepted(DescribePostgresUrl("postgresql://" + input).status());
}

bool JournalRecord(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  NetEffect effect;
  if (!effect.Add(input)) return false;
  const auto no_rows = [](std::span<const IdRange>) { return std::vector<std::string_view>(); };
  // Whatever a checkpoint writes can be read again.
  const absl::Status written = CatchStoreErrors([&] {
    const JobChanges changes(effect, no_rows);
    for (const JobRow& row : changes.rows) Require(JobRun().Read(row.jobs.Record()));
    changes.ForEachBlock({.keep_max = 64}, [](const BlockRow& row) {
      for (Fields fields(row.block); fields.Next();) Require(JobRun().Read(fields.bytes()));
    });
  });
  return written.ok();
}

// Each job of a stored record can be taken out of it.
bool StoredJobs(const std::string& input) {
  JobRun run;
  if (!run.Read(input)) return false;
  for (uint32_t place = 0; place < run.count(); ++place) {
    const JobId id = IdInRun(run.first(), place);
    const std::optional<JobRun> only = run.Only(id);
    JobRun job;
    Require(only.has_value() && job.Read(only->Record()) && job.first() == id && job.count() == 1);
  }
  return true;
}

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
  for (const auto& [name, value] : job.metadata()) Require(found.metadata().at(name) == value);
  return true;
}

// It takes what Protobuf takes, and whatever it lets through passes the check.
bool SubmittedBatch(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  const Limits limits{.max_payload_bytes = 64};
  const absl::StatusOr<SubmitBatch> batch = ReadSubmitBatch(input, limits);
  v1::SubmitStreamRequest request;
  if (request.ParseFromString(input) && request.tables().empty() && request.jobs_size() < 100) {
    Require(batch.ok() && batch->size() == static_cast<size_t>(request.jobs_size()));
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

// A socket from which `input` can be read, and then its end. The other side is returned too.
std::pair<Fd, Fd> SocketWith(const std::string& input) {
  std::pair<Fd, Fd> ends = MakeSocketPair().value();
  send(ends.second.get(), input.data(), input.size(), MSG_DONTWAIT);
  shutdown(ends.second.get(), SHUT_WR);
  return ends;
}

SimulatedLoop& SharedLoop() {
  static SimulatedLoop loop({.threads = 1});
  return loop;
}

bool Frames(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  std::pair<Fd, Fd> ends = SocketWith(input);
  Channel channel(SharedLoop().loop());
  Require(channel.stream().Open(std::move(ends.first)).ok());
  bool received = false;
  bool ended = false;
  channel.Start<v1::JobSpec>([&](const v1::JobSpec&) { received = true; },
                             [&](const absl::Status&) { ended = true; });
  Require(SharedLoop().RunUntil([&] { return ended; }));
  return received;
}

class AnyRoute final : public HttpConnection::Owner {
 public:
  std::variant<const HttpHandler*, HttpResponse> Admit(HttpRequest& request) override {
    PercentDecode(request.path);
    absl::Status verdict = CheckSite(request, {}, /*any_host=*/false);
    verdict.Update(ParseQuery(request.query, {"wait"}).status());
    if (!Accepted(verdict)) return HttpError(verdict);
    admitted = true;
    return &handler_;
  }
  void OnChange() override {}
  void OnEnd() override { connection.reset(); }

  std::optional<HttpConnection> connection;
  bool admitted = false;

 private:
  static Task<HttpResponse> Echo(const HttpRequest& request, EventStream&) {
    co_return HttpResponse{.body = request.body};
  }

  const HttpHandler handler_ = Echo;
};

bool Http(const std::string& input) {
  std::pair<Fd, Fd> ends = SocketWith(input);
  OutputBudget budget(SharedLoop().loop());
  AnyRoute owner;
  HttpConnection& connection =
      owner.connection.emplace(SharedLoop().loop(), std::nullopt, 1000, budget, owner);
  Require(connection.Start(std::move(ends.first)).ok());
  Require(SharedLoop().RunUntil([&] { return !owner.connection.has_value(); }));
  return owner.admitted;
}

internal::RunRecord ExampleRun() {
  internal::RunRecord run;
  run.mutable_spec()->set_kind("a");
  run.set_payloads("\1x\0\2yz"s);
  run.mutable_progress()->set_first_job(MakeJobId(5, 0));
  run.mutable_progress()->set_jobs(3);
  run.mutable_progress()->set_status(v1::JOB_STATUS_QUEUED);
  run.mutable_progress()->set_sort_keys_ascend(true);
  return run;
}

std::string ExampleBlock() {
  internal::ArchiveBlock block;
  *block.add_runs() = ExampleRun();
  return block.SerializeAsString();
}

std::string ExampleCommit() {
  internal::Commit commit;
  commit.add_accepted()->set_id(1);
  commit.mutable_accepted(0)->mutable_progress()->set_sort_key(1);
  commit.add_states()->set_key("a");
  commit.add_progress()->set_job(1);
  commit.add_outbox_messages()->set_id(2);
  for (const auto change :
       {internal::HistoryRow::CHANGE_PUT_FIRST, internal::HistoryRow::CHANGE_ERASE,
        internal::HistoryRow::CHANGE_PAYLOAD}) {
    internal::HistoryRow& row = *commit.add_history_rows();
    row.set_job(1);
    row.set_change(change);
    row.set_key("e");
    row.set_value("f");
  }
  commit.add_receipts()->mutable_token()->set_sender(3);
  *commit.add_accepted_runs() = ExampleRun();
  internal::RunProgress& finished = *commit.add_run_progress();
  finished.set_first_job(MakeJobId(6, 0));
  finished.set_jobs(2);
  finished.set_status(v1::JOB_STATUS_SUCCEEDED);
  finished.set_results("\1r\0"s);
  internal::ReceiptRuns& receipts = *commit.add_receipt_runs();
  receipts.mutable_token()->set_sender(3);
  for (const uint64_t number : {uint64_t{1}, MakeJobId(5, 0), uint64_t{3}})
    receipts.add_runs(number);
  return commit.SerializeAsString();
}

std::string ExampleSpec() {
  v1::JobSpec job;
  ParseJobLine(kExampleJob, job).IgnoreError();
  return job.SerializeAsString();
}

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets = {
      {"address", {SocketAddress, "[fe80::1%lo]:7420"}},
      {"archive-block", {ArchiveBlock, ExampleBlock()}},
      {"authorization", {Authorization, "bearer  secret "}},
      {"cron", {Schedule, "*/5 1-3,22 * jan-mar MON"}},
      {"debounced-job", {JobLine, kExampleDebouncedJob}},
      {"duration", {Duration, "1d12h30.5s"}},
      {"error-cause",
       {ErrorCause,
        "caf\xc3\xa9 order17 of a@b.c: 10.0.0.7:80, 123e4567-e89b-12d3-a456-426614174000"}},
      {"filter",
       {Filter, "kind a\nstatus failed\nmetadata b=c\nsince 2020-01-31T09:00:00Z\nuntil 15m"}},
      {"frames", {Frames, "\6\0\0\0\n\4echo"s}},
      {"group-settings", {GroupBody, R"({"weight":2})"}},
      {"http",
       {Http,
        "POST /a%20b?wait=1s HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\nExpect: "
        "100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\nGET / "
        "HTTP/1.0\r\n\r\n"}},
      {"idempotency-key", {IdempotencyHeader, R"("order \"7\"")"}},
      {"job", {JobLine, kExampleJob}},
      {"job-id", {IdOfJob, "0123456789abcDEF"}},
      {"journal", {JournalRecord, ExampleCommit()}},
      {"kind-settings",
       {KindBody,
        R"({"max_attempts":"unlimited","backoff":"1s","timeout":"1d","max_crashes":3.0})"}},
      {"limit",
       {LimitBody,
        R"({"kinds":["a","b"],"group":"\u00e9","concurrency":2,"rate":"9/s","burst":3})"}},
      {"notes", {WorkersNotes, ExampleNotes()}},
      {"peer-batch", {PeerBatch, ExamplePeerBatch()}},
      {"postgres-url", {PostgresUrl, "me:p%40ss@one:5432,[::1]/jobs?sslmode=require"}},
      {"rate", {Rate, "100/1h15.5m"}},
      {"schedule", {ScheduleBody, R"({"cron":"@daily","zone":"UTC","overlap":"skip","kind":"a"})"}},
      {"selection", {SelectionBody, R"({"kind":"a","group":"\u00e9"})"}},
      {"spec", {EncodedSpec, ExampleSpec()}},
      {"stored-jobs", {StoredJobs, ExampleRun().SerializeAsString()}},
      {"submitted-batch", {SubmittedBatch, ExampleSubmittedBatch()}},
      {"text", {Text, "caf\xc3\xa9\x1b[0m\xc2\x9b\xff"}},
      {"time", {Time, "2030-01-31T10:00:00.5+01:00"}},
      {"token",
       {TokenBody, R"({"name":"a","allow":["read"],"kinds":["b"],"group":"c","expires":"1d"})"}},
      {"tokens", {TokenFile, "\xef\xbb\xbf# old\r\n first \r\n\r\nsecond"}},
      {"traceparent",
       {TraceParent, "01-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more"}},
      {"workers-batch", {WorkersBatch, ExampleWorkersBatch()}},
  };
  return kTargets;
}

}  // namespace gyre
