#include "tools/gyre/client/connection.h"

#include <grpcpp/channel.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "services/common/text.h"
#include "tools/gyre/client/channel.h"
#include "tools/gyre/client/tls_mismatch.h"

namespace gyre {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(10);
constexpr absl::Duration kFirstPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);
constexpr absl::Duration kHeldLongEnough = absl::Seconds(2);

absl::Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon != std::string::npos && colon > 0 && address.find('/') == std::string::npos &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the server's address " + Quoted(address) +
                                    " is not HOST:PORT, such as 127.0.0.1:7420");
}

// Why there is plainly no server at the address, as opposed to one whose kernel died during the
// handshake; or null. gRPC tells them apart only in its text.
const char* WhyAbsent(const absl::Status& failure) {
  if (absl::StrContains(failure.message(), "Connection refused")) return "connection refused";
  if (absl::StrContains(failure.message(), "DNS resolution failed")) return "unknown host";
  if (absl::StrContains(failure.message(), "http1.x")) return "that port speaks HTTP, not gRPC";
  if (absl::StrContains(failure.message(), "ALPN")) return "that port speaks HTTPS, not gRPC";
  return nullptr;
}

}  // namespace

absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

std::chrono::system_clock::time_point DeadlineIn(absl::Duration timeout) {
  return absl::ToChronoTime(absl::Now() + timeout);
}

absl::Status FromGrpc(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  if (code == grpc::UNIMPLEMENTED && status.error_message().empty()) {
    return absl::UnimplementedError("the server does not know this request; it may be older");
  }
  // A proxy resets a call whose connection to the server it has lost or closed. Only gRPC's text
  // tells that from an internal error of the server's own.
  const bool reset =
      code == grpc::INTERNAL && absl::StrContains(status.error_message(), "RST_STREAM");
  const bool broken = reset || code == grpc::CANCELLED || code == grpc::UNKNOWN;
  return {static_cast<absl::StatusCode>(broken ? grpc::UNAVAILABLE : code),
          Printable(status.error_message())};
}

absl::Status Connection::Retry(const Attempt& attempt, bool waits) {
  if (absl::Status status = CheckAddress(address_); !status.ok()) return status;
  NoteProgress();
  absl::Duration pause = kFirstPause;
  std::string last_mismatch;
  while (true) {
    const absl::Time started = SteadyNow();
    absl::Status status = connected_ ? absl::OkStatus() : Connect(kPatience);
    if (status.ok()) {
      const absl::Time sent = SteadyNow();
      status = attempt(channel_);
      if (waits && connected_ && SteadyNow() - sent >= kHeldLongEnough) NoteProgress();
    }
    if (!absl::IsUnavailable(status)) return status;
    if (!failing_since_) {
      failing_since_ = connected_ ? SteadyNow() : started;
      pause = kFirstPause;
    }
    const bool was_connected = std::exchange(connected_, false);

    const char* const absent = WhyAbsent(status);
    const std::string mismatch =
        was_connected || absent != nullptr ? "" : FindTlsMismatch(address_, credentials_, *texts_);
    // Twice, since a kernel that dies at the wrong moment looks like one that refuses.
    if (std::exchange(last_mismatch, mismatch) == mismatch && !mismatch.empty()) {
      return absl::UnauthenticatedError(absl::StrCat(Printable(address_), " ", mismatch));
    }
    if (absent != nullptr && !ever_connected_) {
      return absl::UnavailableError(absl::StrCat(
          "cannot reach ", Printable(address_), ": ", absent,
          ". Start a server with `gyre serve`, or name one with --server or GYRE_SERVER"));
    }
    if (SteadyNow() - *failing_since_ >= kPatience) {
      return absl::UnavailableError(absl::StrCat("gave up on ", Printable(address_), " after ",
                                                 absl::FormatDuration(kPatience), ": ",
                                                 absent != nullptr ? absent : status.message()));
    }
    absl::SleepFor(pause);
    pause = std::min(pause * 2, kLongestPause);
  }
}

// A channel that failed to connect is OK here: only a call on it can learn the reason.
absl::Status Connection::Connect(absl::Duration timeout) {
  // Read anew, for renewals. While one is under way, what the files last held will do.
  if (absl::StatusOr<TlsTexts> texts = credentials_.Load(); texts.ok()) {
    texts_ = *std::move(texts);
  } else if (!texts_.has_value()) {
    return texts.status();
  }
  channel_ = NewChannel(address_, credentials_, *texts_);
  const auto deadline = DeadlineIn(timeout);
  while (true) {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) connected_ = ever_connected_ = true;
    if (connected_ || state == GRPC_CHANNEL_TRANSIENT_FAILURE) return absl::OkStatus();
    if (!channel_->WaitForStateChange(state, deadline)) {
      return absl::UnavailableError("it does not answer");
    }
  }
}

}  // namespace gyre
