#include <exception>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/log.h"
#include "services/http/connection.h"

namespace gyre {
namespace {

// Proxies drop a silent stream, and only a write finds a client that has vanished.
constexpr absl::Duration kHeartbeatEvery = absl::Seconds(15);

// A stream copies what the socket does not take, so it is given a little at a time.
constexpr size_t kPieceBytes = size_t{16} << 10;
constexpr int kPiecesPerTurn = 16;

// Without `body_bytes`, the body ends with the connection.
std::string Head(const HttpResponse& response, std::optional<size_t> body_bytes, bool keep_alive) {
  std::string head = absl::StrCat(
      "HTTP/1.1 ", response.status, " ", http_status_str(static_cast<http_status>(response.status)),
      "\r\nDate: ", absl::FormatTime("%a, %d %b %Y %T GMT", absl::Now(), absl::UTCTimeZone()),
      "\r\nContent-Type: ", response.content_type,
      "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
      "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n");
  if (body_bytes) absl::StrAppend(&head, "Content-Length: ", *body_bytes, "\r\n");
  for (const auto& [name, value] : response.headers) {
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  return head + "\r\n";
}

// One route's fault must not end the process that holds every port.
Task<HttpResponse> AnswerOrFail(const HttpHandler& handler, const HttpRequest& request,
                                EventStream& events) {
  try {
    Task<HttpResponse> answer = handler(request, events);
    co_return co_await std::move(answer);
  } catch (const std::exception& error) {
    LogError("an HTTP route threw an exception", {{"path", request.path}, {"cause", error.what()}});
  }
  co_return HttpError(absl::InternalError("the request failed; see the server's log"));
}

}  // namespace

void HttpConnection::Dispatch() {
  parsing_ = false;
  if (const auto* refusal = std::get_if<HttpResponse>(&handler_or_refusal_))
    return Finish(*refusal);
  read_ended_ ? EndAfter(kTransferTime) : deadline_.Stop();
  answer_ = AnswerOrFail(*std::get<const HttpHandler*>(handler_or_refusal_), request_, *this);
  owner_.OnChange();
  answer_.Start(stream_->loop(), [this] { Finish(answer_.TakeResult()); });
}

bool HttpConnection::Send(OutputBudget::Bytes events) {
  if (!std::exchange(streaming_, true)) {
    // The header keeps nginx from holding events back.
    output_.Push(budget_.Hold(
        Head({.content_type = "text/event-stream", .headers = {{"X-Accel-Buffering", "no"}}},
             /*body_bytes=*/{}, /*keep_alive=*/false)));
    deadline_.StartInterval(kHeartbeatEvery, [this] {
      if (!writing_) Send(budget_.Hold(":\n\n"));
    });
  }
  const bool wanted = parser_.method != HTTP_HEAD && output_.bytes() <= kMaxEventBytesBehind;
  if (wanted) output_.Push(std::move(events));
  WriteOutput();
  return wanted;
}

void HttpConnection::Finish(const HttpResponse& response) {
  answer_ = {};
  if (!streaming_) return Respond(response, http_should_keep_alive(&parser_) != 0);
  WriteLast(
      "", budget_.Hold(parser_.method == HTTP_HEAD ? "" : ServerSentEvent("error", response.body)),
      false);
}

void HttpConnection::Respond(const HttpResponse& response, bool keep_alive) {
  OutputBudget::Bytes body =
      response.shared_body ? response.shared_body : budget_.Hold(response.body);
  std::string head = Head(response, body->size(), keep_alive);
  WriteLast(std::move(head), parser_.method == HTTP_HEAD ? budget_.Hold("") : std::move(body),
            keep_alive);
}

void HttpConnection::WriteLast(std::string head, OutputBudget::Bytes body, bool keep_alive) {
  parsing_ = false;
  keep_alive_ = keep_alive;
  output_.Push(std::move(body), std::move(head));
  EndAfter(kTransferTime + absl::Seconds(output_.bytes() / kSlowestBytesPerSecond));
  WriteOutput();
  owner_.OnChange();
}

void HttpConnection::WriteOutput() {
  if (std::exchange(writing_, true)) return;
  for (int n = 0; n < kPiecesPerTurn && !output_.empty() && stream_->queued_bytes() == 0; ++n) {
    const OutputBudget::Queue::Message& message = output_.messages().front();
    const std::string_view piece =
        std::string_view(*message.body->text()).substr(written_, kPieceBytes);
    const absl::Status sent = written_ == 0
                                  ? stream_->Write(std::string(message.head).append(piece))
                                  : stream_->WriteView(piece);
    if (!sent.ok()) return EndAfter(absl::ZeroDuration());
    written_ += piece.size();
    if (written_ < message.body->size()) continue;
    written_ = 0;
    output_.PopFront();
  }
  stream_->Drain([this](const absl::Status& outcome) { OnWritten(outcome); });
  owner_.OnChange();
}

void HttpConnection::OnWritten(const absl::Status& outcome) {
  if (!outcome.ok()) return owner_.OnEnd();
  writing_ = false;
  if (!output_.empty()) return WriteOutput();
  if (!keep_alive_.has_value()) return owner_.OnChange();
  *std::exchange(keep_alive_, {}) ? AwaitRequest() : Linger();
}

void HttpConnection::CutOff(bool at_once) {
  // Only a stream that has not ended can still be told why.
  if (at_once || !answer_.valid()) return owner_.OnEnd();
  output_.KeepFirst(1);
  Finish(HttpError(absl::ResourceExhaustedError(OutputBudget::kTooSlow)));
}

// Closing with bytes unread would reset the connection, and the client could lose the answer.
void HttpConnection::Linger() {
  if (read_ended_) return owner_.OnEnd();
  stream_->Shutdown();
  stream_->StartReading([this](const absl::StatusOr<std::string_view>& chunk) {
    if (!chunk.ok() || chunk->empty()) owner_.OnEnd();
  });
}

void HttpConnection::EndAfter(absl::Duration time) {
  deadline_.Start(time, [this] { owner_.OnEnd(); });
}

}  // namespace gyre
