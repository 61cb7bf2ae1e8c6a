#include "tools/gyre/submit/submitter.h"

#include <google/protobuf/arena.h>
#include <grpcpp/channel.h>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "gyre/v1/jobs.grpc.pb.h"
#include "services/common/text.h"
#include "tools/gyre/client/compact.h"
#include "tools/gyre/submit/send_window.h"

namespace gyre {
namespace {

constexpr int64_t kFlushEveryMs = 200;

// One SubmitStream call. A read is always under way, so a server that writes before it reads on
// cannot deadlock with it.
class SubmitCall {
 public:
  SubmitCall(Connection& connection, JobFeed& feed, SendWindow& window,
             const std::shared_ptr<grpc::Channel>& channel)
      : connection_(connection),
        feed_(feed),
        window_(window),
        call_(v1::Jobs::Stub(channel).PrepareAsyncSubmitStream(&context_, &queue_)) {}

  // Returns once every job is done, or with the reason why this stream cannot get them there.
  absl::Status Run() {
    writing_ = true;
    call_->StartCall(&writing_);
    while (writing_) Step();
    window_.Rewind();

    absl::Status status;
    while (!broken_ && status.ok() && !window_.done()) {
      if (!reading_) status = TakeReports();
      if (status.ok() && !writing_ && !write_failed_) status = Write();
      status.Update(feed_.Flush());
      if (status.ok() && !window_.done()) Step();
    }
    if (!broken_ && window_.done()) LetServerForget();
    const absl::Status ending = Finish();
    if (!broken_) return status;
    return ending.ok() ? absl::UnavailableError("the server ended the stream early") : ending;
  }

 private:
  // Waits a moment for an operation to end. Each one's tag is the flag that says it is under way.
  void Step() {
    void* tag = nullptr;
    bool ok = false;
    const gpr_timespec deadline = gpr_time_from_millis(kFlushEveryMs, GPR_TIMESPAN);
    if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return;
    *static_cast<bool*>(tag) = false;
    // After a failed write there may still be reports to read.
    if (!ok) (tag == &writing_ && response_ != nullptr ? write_failed_ : broken_) = true;
  }

  // Takes the response that was last read, if any, and starts to read the next.
  absl::Status TakeReports() {
    absl::Status status = response_ == nullptr ? absl::OkStatus() : Take(*response_);
    arena_.Reset();
    response_ = google::protobuf::Arena::CreateMessage<v1::SubmitStreamResponse>(&arena_);
    reading_ = true;
    call_->Read(response_, &reading_);
    return status;
  }

  absl::Status Take(v1::SubmitStreamResponse& response) {
    server_reads_tables_ |= response.compact();
    const auto take_row = [this](v1::Report& report) {
      if (window_.OnRow(report)) connection_.NoteProgress();
    };
    absl::Status malformed = ForEachReport(response.accepted(), take_row);
    absl::Status unavailable;
    for (v1::Report& report : *response.mutable_reports()) {
      if (report.code() == grpc::UNAVAILABLE) {
        unavailable.Update(RefusalIn(report));
      } else if (window_.OnReport(report)) {
        connection_.NoteProgress();
      }
    }
    malformed.Update(ForEachReport(response.succeeded(), take_row));
    return malformed.ok() ? unavailable : malformed;
  }

  absl::Status Write() {
    const absl::StatusOr<bool> more = window_.Next(SteadyNow(), request_);
    if (more.ok() && *more) {
      request_.set_compact(!std::exchange(announced_, true));
      if (server_reads_tables_) Compact(request_);
      writing_ = true;
      call_->Write(request_, &writing_);
    }
    return more.status();
  }

  // The read that is under way ends once the server has taken this, which is worth a moment's wait.
  void LetServerForget() {
    if (writing_ || write_failed_ || !window_.Last(request_)) return;
    writing_ = true;
    call_->WriteLast(request_, {}, &writing_);
    const absl::Time deadline = SteadyNow() + absl::Milliseconds(kFlushEveryMs);
    while (reading_ && SteadyNow() < deadline) Step();
    broken_ = false;
  }

  // Nothing is lost by cancelling, and a polite close would wait on a loop that may be blocked.
  absl::Status Finish() {
    if (!broken_) context_.TryCancel();
    const bool was_broken = broken_;
    while (reading_ || writing_) Step();
    grpc::Status status;
    bool finishing = true;
    call_->Finish(&status, &finishing);
    while (finishing) Step();
    broken_ = was_broken;
    return FromGrpc(status);
  }

  Connection& connection_;
  JobFeed& feed_;
  SendWindow& window_;

  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::SubmitStreamRequest, v1::SubmitStreamResponse>>
      call_;
  v1::SubmitStreamRequest request_;
  google::protobuf::Arena arena_;
  v1::SubmitStreamResponse* response_ = nullptr;
  // The compact form is agreed on for each stream, since the next may reach an older server.
  bool announced_ = false;
  bool server_reads_tables_ = false;
  bool reading_ = false;
  bool writing_ = false;
  bool write_failed_ = false;
  bool broken_ = false;
};

}  // namespace

Submitted Submit(Connection& connection, JobFeed& feed, bool wait) {
  absl::BitGen random;
  SendWindow window(feed, wait, absl::Uniform<uint64_t>(random, 1, UINT64_MAX));
  const auto attempt = [&](const std::shared_ptr<grpc::Channel>& channel) {
    // The feed gets its turn while the server is away, too.
    if (absl::Status flushed = feed.Flush(); !flushed.ok()) return flushed;
    return SubmitCall(connection, feed, window, channel).Run();
  };
  absl::Status status = connection.Retry(attempt, /*waits=*/true);
  return {std::move(status), window.answered_below(), window.sent_below()};
}

absl::Status RefusalIn(const v1::Report& report) {
  return {static_cast<absl::StatusCode>(report.code()), Printable(report.message())};
}

absl::Status CheckPayloadSize(ServerApi& api, size_t bytes) {
  const absl::StatusOr<v1::StatusResponse> server = api.Status();
  if (!server.ok() || bytes <= server->max_payload_bytes()) return server.status();
  return absl::OutOfRangeError(absl::StrCat("the payload has ", bytes, " bytes, over the limit of ",
                                            server->max_payload_bytes(),
                                            "; the server's --max-payload raises it"));
}

}  // namespace gyre
