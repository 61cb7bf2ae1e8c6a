// SubmitStream: batches of jobs in, batches of reports out, with a bound on each.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/gateway/rpc/call.h"
#include "services/protocol/reports.h"

namespace gyre::rpc {
namespace {

constexpr int kListeners = 8;

constexpr size_t kMaxJobsPerBatch = 10'000;
// How far past `answered_below` a sender may go, which bounds the receipts kept for it.
constexpr uint64_t kMaxUnanswered = 65'536;

// Reading pauses while this much waits to be accepted, or to be written.
constexpr size_t kPauseBytes = size_t{16} << 20;
// With as much again and a result of the default limit, a response stays under a client's default
// of 4 MiB.
constexpr size_t kResponseBytes = size_t{512} << 10;

// Adds a report to an encoded SubmitStreamResponse.
void AppendReport(uint64_t sequence, internal::Reply& reply, std::string& response) {
  if (reply.encoded_report().empty()) {
    reply.mutable_report()->set_sequence(sequence);
    return AppendField(response, v1::SubmitStreamResponse::kReportsFieldNumber, reply.report());
  }
  AppendVarint(*reply.mutable_encoded_report(), v1::Report::kSequenceFieldNumber, sequence);
  AppendField(response, v1::SubmitStreamResponse::kReportsFieldNumber, reply.encoded_report());
}

// Decodes all of a batch but its jobs, of which it finds one more than the limit at most.
bool Split(std::string_view encoded, v1::SubmitStreamRequest& batch,
           std::vector<std::string_view>& jobs) {
  std::string rest;
  Fields fields(encoded);
  while (fields.Next()) {
    if (fields.field() != v1::SubmitStreamRequest::kJobsFieldNumber || !fields.has_bytes()) {
      rest.append(encoded, fields.start(), fields.end() - fields.start());
    } else if (jobs.size() <= kMaxJobsPerBatch) {
      jobs.push_back(fields.bytes());
    }
  }
  return fields.ok() && Decode(rest, batch);
}

class StreamCall final : public Call, private Runnable {
 public:
  explicit StreamCall(Switchboard& board) : Call(board), stream_(context()) {}

  void Drain() override {
    draining_ = true;
    Wake();
  }

  void End(const absl::Status& status) override {
    if (!ending_.has_value()) ending_ = status;
    Close();
    Wake();
  }

 private:
  void Request(void* tag) override {
    board().jobs.RequestSubmitStream(context(), &stream_, board().queue.get(), board().queue.get(),
                                     tag);
  }
  void Begin() override { Wake(); }

  // All reports of one callback leave in one response.
  void Wake() { board().loop.NextTick(*this); }

  void Run() override {
    if (finished_) return;
    Seal();
    if (!ending_.has_value()) {
      if (input_ended_ && idle()) {
        ending_ = absl::OkStatus();
      } else if (draining_ && submitting_bytes() == 0) {
        End(absl::UnavailableError("the kernel is stopping; resume on a new stream"));
      } else if (!reading_ && !input_ended_ && !draining_ && submitting_bytes() < kPauseBytes &&
                 output().bytes() < kPauseBytes) {
        Read();
      }
    }
    if (!writing_) Write();
  }

  void Read() {
    reading_ = true;
    stream_.Read(&input_, Tag([this](bool ok) {
      reading_ = false;
      input_ended_ = !ok;
      if (ok && !draining_) Take();
      Wake();
    }));
  }

  void Write() {
    // Encoded responses that are joined make one response.
    size_t count = 0;
    for (size_t bytes = 0; count < output().messages().size() && bytes < kResponseBytes; ++count) {
      bytes += output().messages()[count].size();
    }
    // In one step, or a job that blocks the loop would keep its own submitter waiting.
    finished_ = count == output().messages().size() && ending_.has_value();
    if (count == 0) {
      if (finished_) stream_.Finish(ToGrpc(*ending_), Tag([](bool) {}));
      return;
    }
    writing_ = true;
    void* const tag = Tag([this](bool ok) {
      EndWrite();
      writing_ = false;
      finished_ |= !ok;
      Wake();
    });
    if (finished_) return stream_.WriteAndFinish(BeginWrite(count), {}, ToGrpc(*ending_), tag);
    stream_.Write(BeginWrite(count), tag);
  }

  void Seal() {
    if (!open_.empty()) output().Push(board().budget.Hold(std::exchange(open_, {})));
  }

  absl::Status TooSlow() const override {
    return absl::UnavailableError(absl::StrCat(OutputBudget::kTooSlow, "; resume on a new stream"));
  }
  void CutOff(bool at_once) override {
    open_.clear();
    Call::CutOff(at_once);
  }

  absl::Status Check(const v1::SubmitStreamRequest& batch, size_t jobs) {
    if (jobs > kMaxJobsPerBatch || batch.resume_waits().size() > kMaxJobsPerBatch) {
      return absl::InvalidArgumentError(
          absl::StrCat("a batch is over the limit of ", kMaxJobsPerBatch, " jobs"));
    }
    const v1::Sender& sender = batch.sender();
    if (!sender_.has_value()) sender_ = sender.id();
    if (*sender_ != sender.id() || (batch.has_sender() && sender.id() == 0)) {
      return absl::InvalidArgumentError(
          "a sender's id must not be 0, and must be the same in every batch of a stream");
    }
    const uint64_t ahead = sender.first_sequence() - sender.answered_below();
    if (jobs > 0 && ahead > kMaxUnanswered - jobs) {
      return absl::InvalidArgumentError(absl::StrCat("a batch's sequences must lie within ",
                                                     kMaxUnanswered, " from answered_below on"));
    }
    return absl::OkStatus();
  }

  void Take() {
    const grpc::Slice input = Flatten(input_);
    v1::SubmitStreamRequest batch;
    std::vector<std::string_view> jobs;
    if (!Split(View(input), batch, jobs)) return End(MalformedBatch());
    if (const absl::Status status = Check(batch, jobs.size()); !status.ok()) return End(status);

    for (const auto& [sequence, id] : batch.resume_waits()) Ask(sequence, WaitFor(id));
    if (batch.has_sender()) next_sequence_ = batch.sender().first_sequence();
    internal::Request request;
    request.set_encode(true);
    internal::Submission& submission = *request.mutable_submit();
    v1::JobSpec& job = *submission.mutable_job();
    for (const std::string_view encoded : jobs) {
      // The router sends nothing before this returns, so the batch's earlier jobs are dropped too.
      if (!Decode(encoded, job)) return End(MalformedBatch());
      const uint64_t sequence = next_sequence_++;
      if (const absl::Status status = CheckJob(job, board().limits); !status.ok()) {
        Ask(sequence, status);
        continue;
      }
      // Walking every job's fields would take longer than the rest of this loop.
      if (job.start_case() != v1::JobSpec::START_NOT_SET || job.has_timeout() ||
          !v1::JobSpec::GetReflection()->GetUnknownFields(job).empty()) {
        DropUnknownFields(job);
      }
      submission.set_wait(batch.wait());
      if (batch.has_sender()) {
        submission.mutable_token()->set_sender(batch.sender().id());
        submission.mutable_token()->set_sequence(sequence);
        submission.mutable_token()->set_answered_below(batch.sender().answered_below());
      }
      Send(sequence, request);
    }
  }

  void Ask(uint64_t sequence, absl::StatusOr<internal::Request> request) {
    if (request.ok()) return Send(sequence, *request);
    internal::Reply refusal = ErrorReply(0, request.status());
    OnAnswer(sequence, refusal, /*last=*/true);
  }

  void OnAnswer(uint64_t sequence, internal::Reply& reply, bool) override {
    if (ending_.has_value()) return;
    AppendReport(sequence, reply, open_);
    if (open_.size() >= kResponseBytes) Seal();
    Wake();
  }

  void OnSharedReply(uint64_t sequence, const std::shared_ptr<const SharedReply>& reply,
                     bool) override {
    if (ending_.has_value()) return;
    // Behind the job's acceptance.
    Seal();
    OutputBudget::Bytes report = Render(board().budget, *reply, "report",
                                        [&] { return reply->get().report().SerializeAsString(); });
    ShortMessage own, head;
    own.Varint(v1::Report::kSequenceFieldNumber, sequence);
    head.Length(v1::SubmitStreamResponse::kReportsFieldNumber,
                own.encoded().size() + report->size());
    output().Push(std::move(report), std::string(head.encoded()).append(own.encoded()));
    Wake();
  }

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_;
  grpc::ByteBuffer input_;
  std::optional<uint64_t> sender_;  // Known from the first batch on; 0 for none.
  uint64_t next_sequence_ = 0;
  std::string open_;  // An encoded response with the reports of this callback.
  // What the stream ends with, once its reports are written.
  std::optional<absl::Status> ending_;
  bool reading_ = false;
  bool input_ended_ = false;
  bool writing_ = false;
  bool draining_ = false;
  bool finished_ = false;
};

}  // namespace

void ListenForStreams(Switchboard& board) {
  for (int i = 0; i < kListeners; ++i) Call::Listen<StreamCall>(board);
}

}  // namespace gyre::rpc
