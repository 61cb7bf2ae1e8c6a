// SubmitStream: batches of jobs in, batches of reports out, with a bound on each.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "services/gateway/rpc/call.h"
#include "services/protocol/submit_stream.h"
#include "services/routing/locator.h"

namespace gyre::rpc {
namespace {

// How far past `answered_below` a sender may go, which bounds the receipts kept for it.
constexpr uint64_t kMaxUnanswered = 65'536;

// Reading pauses while this much waits to be accepted, or to be written.
constexpr size_t kPauseBytes = size_t{16} << 20;
// With as much again and a result of the default limit, a response stays under a client's default
// of 4 MiB.
constexpr size_t kResponseBytes = size_t{512} << 10;

class StreamCall final : public Call, private Runnable {
 public:
  explicit StreamCall(GatewayService& gateway)
      : Call(gateway), stream_(context()), locator_(gateway, gateway.router, [this](auto jobs) {
          jobs.ok() ? Submit(*std::move(jobs)) : End(jobs.status());
        }) {}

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
    gateway().jobs.RequestSubmitStream(context(), &stream_, gateway().queue.get(),
                                       gateway().queue.get(), tag);
  }
  void Begin() override { Wake(); }

  // All reports of one batch leave in one response.
  void Wake() { gateway().Soon(*this); }
  size_t unanswered_bytes() const { return submitting_bytes() + locator_.held_bytes(); }

  void Run() override {
    if (finished_) return;
    // In a write of its own, the word that it reads the compact form would hold up the first report
    // until gRPC's thread had had a turn. By then that job may be blocking the loop.
    if (reports_.bytes() > compact_word_bytes_ || unanswered_bytes() == 0) Seal();
    if (!ending_.has_value()) {
      if (input_ended_ && idle() && unanswered_bytes() == 0) {
        ending_ = absl::OkStatus();
      } else if (draining_ && unanswered_bytes() == 0) {
        End(ResumeElsewhere("the kernel is stopping"));
      } else if (!reading_ && !input_ended_ && !draining_ && unanswered_bytes() < kPauseBytes &&
                 output().bytes() + fetching_bytes() < kPauseBytes) {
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
    compact_word_bytes_ = 0;
    if (reports_.bytes() > 0) output().Push(gateway().budget.Hold(reports_.Take()));
  }

  absl::Status TooSlow() const override { return ResumeElsewhere(OutputBudget::kTooSlow); }
  void CutOff(bool at_once) override {
    // Reports are lost here, so the stream must not end as if all had been given.
    if (ending_.has_value() && ending_->ok()) ending_.reset();
    reports_.Take();
    Call::CutOff(at_once);
  }

  absl::Status Check(const v1::SubmitStreamRequest& batch, size_t jobs) {
    const v1::Sender& sender = batch.sender();
    if (!sender_.has_value() && sender.stream() != 0) MakeMovable();
    if (!sender_.has_value()) sender_.emplace(sender.id(), sender.stream());
    if (sender_->first != sender.id() || (batch.has_sender() && sender.id() == 0)) {
      return absl::InvalidArgumentError(
          "a sender's id must not be 0, and must be the same in every batch of a stream");
    }
    if (sender_->second != sender.stream()) {
      return absl::InvalidArgumentError("a sender's stream must be the same in every batch");
    }
    if (jobs == 0) return absl::OkStatus();
    if (sender.first_sequence() > UINT64_MAX - jobs) {
      return absl::InvalidArgumentError("a batch's sequences must be less than 2^64 - 1");
    }
    if (sender.stream() != 0 && sender.first_sequence() < next_sequence_) {
      return absl::InvalidArgumentError(
          "a sender that numbers its streams may resend a job only on a later one");
    }
    if (sender.first_sequence() - sender.answered_below() > kMaxUnanswered - jobs) {
      return absl::InvalidArgumentError(absl::StrCat("a batch's sequences must lie within ",
                                                     kMaxUnanswered, " from answered_below on"));
    }
    return absl::OkStatus();
  }

  void Take() {
    absl::StatusOr<SubmitBatch> batch = ReadSubmitBatch(View(Flatten(input_)), gateway().limits);
    if (!batch.ok()) return End(batch.status());
    const v1::SubmitStreamRequest& request = batch->rest;
    if (const absl::Status status = Check(request, batch->size()); !status.ok()) return End(status);
    const size_t report_bytes = reports_.bytes();
    if (request.compact()) reports_.UseCompactForm();
    compact_word_bytes_ += reports_.bytes() - report_bytes;
    for (const auto& [sequence, id] : request.resume_waits()) {
      absl::StatusOr<internal::Request> wait = WaitFor(id);
      wait.ok() ? Send(sequence, *std::move(wait)) : Refuse(sequence, wait.status());
    }
    const v1::Sender& sender = request.sender();
    const Token token{.sender = SenderWithin(ScopeOf(caller()), sender.id()),
                      .answered_below = sender.answered_below(),
                      .stream = sender.stream()};
    if (batch->size() == 0) {
      if (request.resume_waits().empty() && token.answered_below > 0) locator_.Forget(token);
      return;
    }
    const uint64_t first = request.has_sender() ? sender.first_sequence() : next_sequence_;
    next_sequence_ = first + batch->size();
    for (const auto& [index, reason] : batch->refusals) Refuse(first + index, reason);
    if (ScopeOf(caller()) != nullptr) ConfineJobs(first, batch->jobs);
    for (SubmittedJob& job : batch->jobs) {
      job.tag = job.sequence += first;
      job.wait = request.wait();
    }
    Submission submission{
        .token = token,
        .form = reports_.compact() ? Submission::Form::kBriefNews : Submission::Form::kNews,
        .jobs = std::move(batch->jobs)};
    locator_.Submit(std::move(submission), sender.sent_below());
  }

  void ConfineJobs(uint64_t first, std::vector<SubmittedJob>& jobs) {
    for (SubmittedJob& job : std::exchange(jobs, {})) {
      const absl::Status within = Confine(ScopeOf(caller()), job.spec);
      within.ok() ? jobs.push_back(std::move(job)) : Refuse(first + job.sequence, within);
    }
  }

  void Refuse(uint64_t sequence, const absl::Status& reason) {
    reports_.Add(sequence, *ErrorReply(0, reason).mutable_report());
    SealIfFull();
  }

  void SealIfFull() {
    if (reports_.bytes() >= kResponseBytes) Seal();
  }

  void OnAnswer(Answer& answer) override {
    if (answer.aborted) return End(StatusOf(answer.head().report()));
    Wake();
    if (answer.shared != nullptr) return AddShared(answer.tag, *answer.shared);
    if (answer.reply.news.empty()) reports_.Add(answer.tag, *answer.reply.head.mutable_report());
    for (JobNews& news : answer.reply.news) {
      SealIfFull();
      // Sealing may have found the client too slow.
      if (ending_.has_value()) return;
      reports_.Add(news);
    }
    SealIfFull();
  }

  void AddShared(uint64_t sequence, const SharedReply& reply) {
    // Behind the job's acceptance.
    Seal();
    OutputBudget::Bytes report = Render(gateway().budget, reply, "report",
                                        [&] { return reply.get().report().SerializeAsString(); });
    std::string head = ReportWriter::HeadOf(sequence, report->size());
    output().Push(std::move(report), std::move(head));
  }

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_;
  grpc::ByteBuffer input_;
  Locator locator_;
  // Its id and its stream, which are known from the first batch on; 0 for none.
  std::optional<std::pair<uint64_t, uint32_t>> sender_;
  uint64_t next_sequence_ = 0;
  ReportWriter reports_;
  size_t compact_word_bytes_ = 0;  // Of those.
  // What the stream ends with, once its reports are written.
  std::optional<absl::Status> ending_;
  bool reading_ = false;
  bool input_ended_ = false;
  bool writing_ = false;
  bool draining_ = false;
  bool finished_ = false;
};

}  // namespace

void ListenForStreams(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerStream; ++i) Call::Listen<StreamCall>(gateway);
}

}  // namespace gyre::rpc
