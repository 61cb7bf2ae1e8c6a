// One client of the HTTP server.
#pragma once

#include <http_parser.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "kernel/io/stream.h"
#include "kernel/io/tls.h"
#include "kernel/timer.h"
#include "services/http/message.h"

namespace gyre {

// It takes one request at a time. Used on its loop's thread.
class HttpConnection final : private EventStream {
 public:
  // For a request from its first byte, and for an answer. Each kSlowestBytesPerSecond of a body
  // adds a second.
  static constexpr absl::Duration kTransferTime = absl::Seconds(10);
  static constexpr size_t kSlowestBytesPerSecond = size_t{16} << 10;
  // Longer than the usual intervals between scrapes.
  static constexpr absl::Duration kIdleTime = absl::Minutes(2);
  static constexpr size_t kMaxEventBytesBehind = size_t{16} << 20;

  // What it needs of its server.
  class Owner {
   public:
    virtual ~Owner() = default;
    // Before the body is read: the route, or the refusal.
    virtual std::variant<const HttpHandler*, HttpResponse> Admit(HttpRequest& request) = 0;
    // It has begun or finished a request, or held_bytes() has changed.
    virtual void OnChange() = 0;
    // Is to destroy the connection.
    virtual void OnEnd() = 0;
  };

  // http-parser itself refuses a request line and headers of more than 80 KiB.
  HttpConnection(Loop& loop, const std::optional<TlsContext>& tls, size_t max_body_bytes,
                 OutputBudget& budget, Owner& owner);

  absl::Status Start(Fd socket);

  // The request that a handler is working on, if any.
  const HttpRequest* handling() const { return answer_.valid() ? &request_ : nullptr; }
  // Cancels that handler, and answers in its place.
  void Interrupt(const HttpResponse& response) { Finish(response); }

  // Of its requests, and of the piece of an answer that is being written. The budget has the rest.
  size_t held_bytes() const;

 private:
  static const http_parser_settings& Settings();

  // connection_read.cc
  void AwaitRequest();
  void OnRead(const absl::StatusOr<std::string_view>& chunk);
  void Parse();
  void TakeHeaderName(std::string_view piece);
  void TakeHeaderValue(std::string_view piece);
  // These two return whether to read on.
  bool TakeHead();
  bool TakeBody(std::string_view piece);
  std::variant<const HttpHandler*, HttpResponse> CheckHead();
  HttpResponse TooLarge() const;
  void ExpectRequestWithin(absl::Duration time);

  // connection_write.cc
  void Dispatch();
  bool Send(OutputBudget::Bytes events) override;
  void Finish(const HttpResponse& response);
  void Respond(const HttpResponse& response, bool keep_alive);
  void WriteLast(std::string head, OutputBudget::Bytes body, bool keep_alive);
  void WriteOutput();
  void OnWritten(const absl::Status& outcome);
  void CutOff(bool at_once);
  void Linger();
  void EndAfter(absl::Duration time);

  const std::unique_ptr<Stream> stream_;
  const size_t max_body_bytes_;
  OutputBudget& budget_;
  Owner& owner_;
  Timer deadline_;

  OutputBudget::Queue output_{budget_, [this](bool at_once) { CutOff(at_once); }};
  size_t written_ = 0;  // Of the body of its first message.
  bool writing_ = false;
  // Set once the output has all of an answer.
  std::optional<bool> keep_alive_;

  http_parser parser_{};
  std::string unparsed_;
  bool parsing_ = false;  // As opposed to answering.
  bool read_ended_ = false;
  size_t request_bytes_ = 0;
  std::string target_;
  // Of the header that is being read.
  std::string header_name_;
  bool in_header_value_ = false;
  std::string expect_;

  HttpRequest request_;
  std::variant<const HttpHandler*, HttpResponse> handler_or_refusal_;
  bool streaming_ = false;
  Task<HttpResponse> answer_;
};

}  // namespace gyre
