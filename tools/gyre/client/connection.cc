#include "tools/gyre/client/connection.h"

#include <grpcpp/channel.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gyre/v1/actors.grpc.pb.h"
#include "gyre/v1/admin.grpc.pb.h"
#include "gyre/v1/jobs.grpc.pb.h"
#include "gyre/v1/schedules.grpc.pb.h"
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

std::chrono::system_clock::time_point DeadlineIn(absl::Duration timeout) {
  return absl::ToChronoTime(absl::Now() + timeout);
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Connection& connection,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request,
                              absl::Duration timeout = absl::InfiniteDuration()) {
  Response response;
  const auto attempt = [&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    context.set_deadline(DeadlineIn(timeout));
    Stub stub(channel);
    return FromGrpc((stub.*method)(&context, request, &response));
  };
  absl::Status status = connection.Retry(attempt, std::is_same_v<Request, v1::WaitRequest>);
  if (!status.ok()) return status;
  return response;
}

// `advice` tells the user how to learn whether a request that went unanswered took effect.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> CallOnce(Connection& connection,
                                  grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                               Response*),
                                  const Request& request, const char* advice) {
  Response response;
  absl::Status status = connection.Retry([&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    Stub stub(channel);
    absl::Status answer = FromGrpc((stub.*method)(&context, request, &response));
    if (!connection.connected() || !absl::IsUnavailable(answer)) return answer;
    return absl::UnknownError(
        absl::StrCat("the request went unanswered (", answer.message(), "); ", advice));
  });
  if (!status.ok()) return status;
  return response;
}

template <typename Request, typename Response>
absl::StatusOr<v1::Job> CallForJob(Connection& connection,
                                   grpc::Status (v1::Jobs::Stub::*method)(grpc::ClientContext*,
                                                                          const Request&,
                                                                          Response*),
                                   const std::string& id, absl::Duration timeout) {
  if (!IsUtf8(id)) return absl::InvalidArgumentError(Quoted(id) + " is not a job's id");
  Request request;
  request.set_id(id);
  absl::StatusOr<Response> response = Call(connection, method, request, timeout);
  if (!response.ok()) return response.status();
  return std::move(*response->mutable_job());
}

}  // namespace

absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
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

absl::StatusOr<v1::Job> Connection::Get(const std::string& id) {
  return CallForJob(*this, &v1::Jobs::Stub::Get, id, absl::InfiniteDuration());
}

absl::StatusOr<v1::Job> Connection::Wait(const std::string& id, absl::Duration timeout) {
  return CallForJob(*this, &v1::Jobs::Stub::Wait, id, timeout);
}

absl::StatusOr<v1::GetStateResponse> Connection::GetState(const std::string& kind,
                                                          const std::string& key) {
  v1::GetStateRequest request;
  request.set_kind(kind);
  request.set_key(key);
  return Call(*this, &v1::Actors::Stub::GetState, request);
}

absl::StatusOr<v1::StatusResponse> Connection::Status() {
  return Call(*this, &v1::Admin::Stub::Status, v1::StatusRequest());
}

absl::StatusOr<v1::ListStallsResponse> Connection::ListStalls() {
  return Call(*this, &v1::Admin::Stub::ListStalls, v1::ListStallsRequest());
}

absl::Status Connection::Scale(uint32_t kernels) {
  v1::ScaleRequest request;
  request.set_kernels(kernels);
  return Call(*this, &v1::Admin::Stub::Scale, request).status();
}

absl::StatusOr<v1::ListResponse> Connection::List(const v1::ListRequest& request) {
  return Call(*this, &v1::Jobs::Stub::List, request);
}

absl::StatusOr<Connection::Reports> Connection::CancelJobs(std::span<const std::string> ids) {
  v1::CancelRequest request;
  request.mutable_ids()->Add(ids.begin(), ids.end());
  const auto response = Call(*this, &v1::Jobs::Stub::Cancel, request);
  if (!response.ok()) return response.status();
  return response->reports();
}

absl::StatusOr<v1::PutScheduleResponse> Connection::PutSchedule(const v1::Schedule& schedule) {
  v1::PutScheduleRequest request;
  *request.mutable_schedule() = schedule;
  return Call(*this, &v1::Schedules::Stub::Put, request);
}

absl::StatusOr<v1::ListSchedulesResponse> Connection::ListSchedules(const std::string& page_token) {
  v1::ListSchedulesRequest request;
  request.set_page_token(page_token);
  return Call(*this, &v1::Schedules::Stub::List, request);
}

absl::Status Connection::Watch(const std::string& kind, const std::string& key,
                               const std::function<absl::Status(const v1::WatchResponse&)>& take) {
  v1::WatchRequest request;
  request.set_kind(kind);
  request.set_key(key);
  return Retry([&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    const auto stream = v1::Actors::Stub(channel).Watch(&context, request);
    absl::Status status;
    for (v1::WatchResponse news; status.ok() && stream->Read(&news);) {
      NoteProgress();
      status = take(news);
    }
    if (!status.ok()) context.TryCancel();
    status.Update(FromGrpc(stream->Finish()));
    return status.ok() ? absl::UnavailableError("the server ended the watch") : status;
  });
}

absl::Status Connection::Reload() {
  return CallOnce(*this, &v1::Admin::Stub::Reload, v1::ReloadRequest(),
                  "`gyre status` shows how far the reload got")
      .status();
}

absl::StatusOr<v1::BackupResponse> Connection::Backup(const std::string& folder) {
  v1::BackupRequest request;
  request.set_folder(folder);
  return CallOnce(*this, &v1::Admin::Stub::Backup, request, "remove the folder and try again");
}

absl::StatusOr<Connection::Reports> Connection::RetryJobs(std::span<const std::string> ids) {
  v1::RetryRequest request;
  request.mutable_ids()->Add(ids.begin(), ids.end());
  const auto response =
      CallOnce(*this, &v1::Jobs::Stub::Retry, request, "`gyre list` shows which jobs were retried");
  if (!response.ok()) return response.status();
  return response->reports();
}

absl::Status Connection::DeleteSchedule(const std::string& name) {
  v1::DeleteScheduleRequest request;
  request.set_name(name);
  return CallOnce(*this, &v1::Schedules::Stub::Delete, request,
                  "`gyre schedule list` shows whether the schedule is still there")
      .status();
}

}  // namespace gyre
