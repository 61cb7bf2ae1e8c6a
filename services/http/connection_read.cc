#include <climits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "services/http/connection.h"

namespace gyre {
namespace {

// Of later requests, while one is being answered.
constexpr size_t kMaxReadAheadBytes = size_t{64} << 10;

HttpConnection& Of(http_parser* parser) { return *static_cast<HttpConnection*>(parser->data); }

// Unlike clear(), this gives the memory back.
template <typename T>
void Release(T& value) {
  std::ignore = std::exchange(value, T());
}

}  // namespace

const http_parser_settings& HttpConnection::Settings() {
  static constexpr http_parser_settings kSettings = {
      .on_message_begin =
          [](http_parser* parser) {
            Of(parser).ExpectRequestWithin(kTransferTime);
            return 0;
          },
      .on_url =
          [](http_parser* parser, const char* bytes, size_t size) {
            Of(parser).target_.append(bytes, size);
            return 0;
          },
      .on_header_field =
          [](http_parser* parser, const char* bytes, size_t size) {
            Of(parser).TakeHeaderName({bytes, size});
            return 0;
          },
      .on_header_value =
          [](http_parser* parser, const char* bytes, size_t size) {
            Of(parser).TakeHeaderValue({bytes, size});
            return 0;
          },
      .on_headers_complete = [](http_parser* parser) { return Of(parser).TakeHead() ? 0 : -1; },
      .on_body =
          [](http_parser* parser, const char* bytes, size_t size) {
            return Of(parser).TakeBody({bytes, size}) ? 0 : -1;
          },
      .on_message_complete =
          [](http_parser* parser) {
            http_parser_pause(parser, 1);
            return 0;
          },
  };
  return kSettings;
}

HttpConnection::HttpConnection(Loop& loop, const std::optional<TlsContext>& tls,
                               size_t max_body_bytes, OutputBudget& budget, Owner& owner)
    : stream_(tls ? std::make_unique<TlsStream>(loop, *tls) : std::make_unique<Stream>(loop)),
      max_body_bytes_(max_body_bytes),
      budget_(budget),
      owner_(owner),
      deadline_(loop) {
  parser_.data = this;
  // The server bounds what all connections hold together.
  stream_->set_write_limit(SIZE_MAX / 2);
}

absl::Status HttpConnection::Start(Fd socket) {
  absl::Status opened = stream_->Open(std::move(socket));
  if (opened.ok()) AwaitRequest();
  return opened;
}

size_t HttpConnection::held_bytes() const {
  return request_bytes_ + unparsed_.size() + stream_->queued_bytes();
}

void HttpConnection::AwaitRequest() {
  http_parser_init(&parser_, HTTP_REQUEST);
  Release(request_);
  Release(target_);
  Release(header_name_);
  Release(expect_);
  request_bytes_ = 0;
  parsing_ = true;
  EndAfter(read_ended_ ? absl::ZeroDuration() : kIdleTime);
  Parse();
}

void HttpConnection::OnRead(const absl::StatusOr<std::string_view>& chunk) {
  if (!chunk.ok() || (chunk->empty() && (parsing_ || streaming_))) return owner_.OnEnd();
  if (chunk->empty()) {
    // Most likely it has gone. But it may have closed only its own side, and be waiting.
    read_ended_ = true;
    if (answer_.valid()) EndAfter(kTransferTime);
    return;
  }
  unparsed_.append(*chunk);
  if (parsing_) return Parse();
  if (unparsed_.size() >= kMaxReadAheadBytes) stream_->StopReading();
  owner_.OnChange();
}

void HttpConnection::Parse() {
  // No bytes would tell the parser that the connection has ended.
  if (!unparsed_.empty()) {
    const size_t size =
        http_parser_execute(&parser_, &Settings(), unparsed_.data(), unparsed_.size());
    request_bytes_ += size;
    unparsed_.erase(0, size);
    if (unparsed_.empty()) Release(unparsed_);
  }
  // One read can bring thousands of pipelined requests, so not every request may let in another.
  if (!read_ended_ && unparsed_.size() < kMaxReadAheadBytes) {
    stream_->StartReading([this](const auto& chunk) { OnRead(chunk); });
  }
  switch (const http_errno outcome = HTTP_PARSER_ERRNO(&parser_)) {
    case HPE_OK:
      return owner_.OnChange();
    case HPE_PAUSED:
      return Dispatch();
    case HPE_HEADER_OVERFLOW:
      return Respond(HttpError(431, "the request's headers are over 80 KiB"), false);
    case HPE_CB_headers_complete:
      return Respond(std::get<HttpResponse>(handler_or_refusal_), false);
    case HPE_CB_body:
      return Respond(TooLarge(), false);
    default:
      return Respond(
          HttpError(400, absl::StrCat("this is not HTTP/1.1: ", http_errno_description(outcome))),
          false);
  }
}

void HttpConnection::TakeHeaderName(std::string_view piece) {
  if (std::exchange(in_header_value_, false)) header_name_.clear();
  header_name_ += piece;
}

void HttpConnection::TakeHeaderValue(std::string_view piece) {
  const bool begins = !std::exchange(in_header_value_, true);
  // A trailer comes after the request has been admitted.
  if ((parser_.flags & F_TRAILING) != 0) return;
  if (begins) absl::AsciiStrToLower(&header_name_);
  if (header_name_ == "idempotency-key") {
    if (begins) request_.idempotency_keys.emplace_back();
    request_.idempotency_keys.back() += piece;
    return;
  }
  std::string* const value = header_name_ == "authorization"    ? &request_.authorization
                             : header_name_ == "host"           ? &request_.host
                             : header_name_ == "origin"         ? &request_.origin
                             : header_name_ == "sec-fetch-site" ? &request_.fetch_site
                             : header_name_ == "expect"         ? &expect_
                                                                : nullptr;
  if (value == nullptr) return;
  // A repeated header is a list, which no check accepts.
  if (begins && !value->empty()) *value += ", ";
  *value += piece;
}

bool HttpConnection::TakeHead() {
  handler_or_refusal_ = CheckHead();
  const bool has_body = (parser_.flags & F_CHUNKED) != 0 ||
                        (parser_.content_length != 0 && parser_.content_length != ULLONG_MAX);
  if (!has_body) return true;
  if (std::holds_alternative<HttpResponse>(handler_or_refusal_)) return false;
  if (!expect_.empty() && parser_.http_minor > 0) {
    stream_->Write("HTTP/1.1 100 Continue\r\n\r\n").IgnoreError();
  }
  return true;
}

std::variant<const HttpHandler*, HttpResponse> HttpConnection::CheckHead() {
  // The parser of targets counts in 16 bits.
  if (target_.size() > UINT16_MAX) return HttpError(414, "the request's target is over 64 KiB");
  http_parser_url url{};
  if (http_parser_parse_url(target_.data(), target_.size(), /*is_connect=*/0, &url) != 0) {
    return HttpError(400, "the request's target is not a URL");
  }
  const auto part = [&](http_parser_url_fields field) {
    return target_.substr(url.field_data[field].off, url.field_data[field].len);
  };
  const auto* const tls = dynamic_cast<const TlsStream*>(stream_.get());
  request_.method = http_method_str(static_cast<http_method>(parser_.method));
  request_.path = part(UF_PATH);
  request_.query = part(UF_QUERY);
  request_.has_certificate = tls != nullptr && tls->PeerIsVerified();
  if (request_.has_certificate) request_.subject = tls->PeerSubject();
  std::variant<const HttpHandler*, HttpResponse> verdict = owner_.Admit(request_);
  if (std::holds_alternative<HttpResponse>(verdict)) return verdict;
  if (!expect_.empty() && !absl::EqualsIgnoreCase(expect_, "100-continue")) {
    return HttpError(417, "the only expectation that can be met is 100-continue");
  }
  if ((parser_.flags & F_CONTENTLENGTH) != 0 && parser_.content_length > max_body_bytes_) {
    return TooLarge();
  }
  return verdict;
}

bool HttpConnection::TakeBody(std::string_view piece) {
  const absl::Duration earned = absl::Seconds(1) * piece.size() / kSlowestBytesPerSecond;
  ExpectRequestWithin(deadline_.remaining() + earned);
  return request_.body.append(piece).size() <= max_body_bytes_;
}

HttpResponse HttpConnection::TooLarge() const {
  return HttpError(413, absl::StrCat("the request's body is over ", max_body_bytes_,
                                     " bytes; the server's --max-payload raises that"));
}

void HttpConnection::ExpectRequestWithin(absl::Duration time) {
  deadline_.Start(time, [this] { Respond(HttpError(408, "the request came too slowly"), false); });
}

}  // namespace gyre
