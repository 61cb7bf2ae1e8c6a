#include "tools/gyre/client/server_api.h"

#include <grpcpp/channel.h>

#include "absl/strings/str_cat.h"
#include "gyre/v1/access.grpc.pb.h"
#include "gyre/v1/actors.grpc.pb.h"
#include "gyre/v1/admin.grpc.pb.h"
#include "gyre/v1/flow.grpc.pb.h"
#include "gyre/v1/jobs.grpc.pb.h"
#include "gyre/v1/schedules.grpc.pb.h"
#include "gyre/v1/search.grpc.pb.h"
#include "services/common/text.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

template <typename Stub, typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Stub, typename Request, typename Response>
absl::Status Send(const std::shared_ptr<grpc::Channel>& channel,
                  Method<Stub, Request, Response> method, const Request& request,
                  Response& response, absl::Duration timeout) {
  grpc::ClientContext context;
  context.set_deadline(DeadlineIn(timeout));
  Stub stub(channel);
  return FromGrpc((stub.*method)(&context, request, &response));
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Connection& connection, Method<Stub, Request, Response> method,
                              const Request& request,
                              absl::Duration timeout = absl::InfiniteDuration()) {
  Response response;
  const auto attempt = [&](const std::shared_ptr<grpc::Channel>& channel) {
    return Send(channel, method, request, response, timeout);
  };
  absl::Status status = connection.Retry(attempt, std::is_same_v<Request, v1::WaitRequest>);
  if (!status.ok()) return status;
  return response;
}

// `advice` tells the user how to learn whether a request that went unanswered took effect.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> CallOnce(Connection& connection, Method<Stub, Request, Response> method,
                                  const Request& request, const char* advice,
                                  absl::Duration timeout = absl::InfiniteDuration()) {
  Response response;
  absl::Status status = connection.Retry([&](const std::shared_ptr<grpc::Channel>& channel) {
    absl::Status answer = Send(channel, method, request, response, timeout);
    if (!connection.connected() || !absl::IsUnavailable(answer)) return answer;
    return absl::UnknownError(
        absl::StrCat("the request went unanswered (", answer.message(), "); ", advice));
  });
  if (!status.ok()) return status;
  return response;
}

// Completes `request` with the id.
template <typename Request, typename Response>
absl::StatusOr<Response> CallAboutJob(Connection& connection,
                                      Method<v1::Jobs::Stub, Request, Response> method,
                                      const std::string& id, Request request = {},
                                      absl::Duration timeout = absl::InfiniteDuration()) {
  if (!IsUtf8(id)) return absl::InvalidArgumentError(Quoted(id) + " is not a job's id");
  request.set_id(id);
  return Call(connection, method, request, timeout);
}

template <typename Response>
absl::StatusOr<v1::Job> JobIn(absl::StatusOr<Response> response) {
  if (!response.ok()) return response.status();
  return std::move(*response->mutable_job());
}

absl::StatusOr<ServerApi::Reports> Cancel(Connection& connection, std::span<const std::string> ids,
                                          bool force) {
  v1::CancelRequest request;
  request.mutable_ids()->Add(ids.begin(), ids.end());
  request.set_force(force);
  const auto response = Call(connection, &v1::Jobs::Stub::Cancel, request);
  if (!response.ok()) return response.status();
  return response->reports();
}

}  // namespace

absl::StatusOr<v1::Job> ServerApi::Get(const std::string& id) {
  return JobIn(CallAboutJob(connection_, &v1::Jobs::Stub::Get, id));
}

absl::StatusOr<v1::Job> ServerApi::Wait(const std::string& id, absl::Duration timeout) {
  return JobIn(CallAboutJob(connection_, &v1::Jobs::Stub::Wait, id, {}, timeout));
}

absl::StatusOr<v1::GetStateResponse> ServerApi::GetState(const std::string& kind,
                                                         const std::string& key) {
  v1::GetStateRequest request;
  request.set_kind(kind);
  request.set_key(key);
  return Call(connection_, &v1::Actors::Stub::GetState, request);
}

absl::StatusOr<v1::LogResponse> ServerApi::Log(const std::string& id, uint64_t first) {
  v1::LogRequest request;
  request.set_first(first);
  return CallAboutJob(connection_, &v1::Jobs::Stub::Log, id, request);
}

absl::StatusOr<v1::StatusResponse> ServerApi::Status(bool cluster) {
  v1::StatusRequest request;
  request.set_cluster(cluster);
  return Call(connection_, &v1::Admin::Stub::Status, request);
}

absl::StatusOr<v1::ListStallsResponse> ServerApi::ListStalls(bool cluster) {
  v1::ListStallsRequest request;
  request.set_cluster(cluster);
  return Call(connection_, &v1::Admin::Stub::ListStalls, request);
}

absl::StatusOr<v1::ListWorkersResponse> ServerApi::ListWorkers() {
  return Call(connection_, &v1::Admin::Stub::ListWorkers, v1::ListWorkersRequest());
}

absl::Status ServerApi::Scale(uint32_t kernels) {
  v1::ScaleRequest request;
  request.set_kernels(kernels);
  return Call(connection_, &v1::Admin::Stub::Scale, request).status();
}

absl::StatusOr<v1::FindJobsResponse> ServerApi::FindJobs(const v1::FindJobsRequest& request) {
  return Call(connection_, &v1::Search::Stub::FindJobs, request);
}

absl::StatusOr<v1::CountErrorsResponse> ServerApi::CountErrors(
    const v1::CountErrorsRequest& request) {
  return Call(connection_, &v1::Search::Stub::CountErrors, request);
}

absl::StatusOr<v1::ChangeJobsResponse> ServerApi::ChangeJobs(const v1::ChangeJobsRequest& request) {
  return Call(connection_, &v1::Search::Stub::ChangeJobs, request);
}

absl::StatusOr<v1::FindActorsResponse> ServerApi::FindActors(const v1::FindActorsRequest& request) {
  return Call(connection_, &v1::Search::Stub::FindActors, request);
}

absl::StatusOr<v1::PurgeResponse> ServerApi::Purge(const v1::PurgeRequest& request) {
  return Call(connection_, &v1::Search::Stub::Purge, request);
}

absl::StatusOr<v1::CreateTokenResponse> ServerApi::CreateToken(
    const v1::CreateTokenRequest& request) {
  return CallOnce(connection_, &v1::Access::Stub::CreateToken, request,
                  "if `gyre token list` shows the token, revoke it and create it again");
}

absl::StatusOr<v1::ListTokensResponse> ServerApi::ListTokens() {
  return Call(connection_, &v1::Access::Stub::ListTokens, v1::ListTokensRequest());
}

absl::StatusOr<v1::RevokeTokenResponse> ServerApi::RevokeToken(const std::string& name) {
  v1::RevokeTokenRequest request;
  request.set_name(name);
  return CallOnce(connection_, &v1::Access::Stub::RevokeToken, request,
                  "`gyre token list` shows whether the token is still there");
}

absl::StatusOr<v1::ListAuditResponse> ServerApi::ListAudit(const v1::ListAuditRequest& request) {
  return Call(connection_, &v1::Access::Stub::ListAudit, request);
}

absl::StatusOr<ServerApi::Reports> ServerApi::CancelJobs(std::span<const std::string> ids) {
  return Cancel(connection_, ids, /*force=*/false);
}

absl::StatusOr<ServerApi::Reports> ServerApi::ForceCancelJobs(std::span<const std::string> ids) {
  return Cancel(connection_, ids, /*force=*/true);
}

absl::StatusOr<v1::HistoryResponse> ServerApi::History(const std::string& id, uint32_t position) {
  v1::HistoryRequest request;
  request.set_id(id);
  request.set_position(position);
  return Call(connection_, &v1::Jobs::Stub::History, request);
}

absl::StatusOr<v1::TreeResponse> ServerApi::Tree(const std::string& id) {
  v1::TreeRequest request;
  request.set_id(id);
  return Call(connection_, &v1::Jobs::Stub::Tree, request);
}

absl::StatusOr<v1::SignalResponse> ServerApi::Signal(const v1::SignalRequest& request) {
  if (!request.id().empty()) return Call(connection_, &v1::Jobs::Stub::Signal, request);
  return CallOnce(connection_, &v1::Jobs::Stub::Signal, request,
                  "the actor's job may or may not have the signal");
}

absl::StatusOr<v1::PutScheduleResponse> ServerApi::PutSchedule(const v1::Schedule& schedule) {
  v1::PutScheduleRequest request;
  *request.mutable_schedule() = schedule;
  return Call(connection_, &v1::Schedules::Stub::Put, request);
}

absl::StatusOr<v1::ListSchedulesResponse> ServerApi::ListSchedules(const std::string& page_token) {
  v1::ListSchedulesRequest request;
  request.set_page_token(page_token);
  return Call(connection_, &v1::Schedules::Stub::List, request);
}

absl::StatusOr<v1::WhyResponse> ServerApi::Why(const std::string& id) {
  return CallAboutJob(connection_, &v1::Jobs::Stub::Why, id);
}

absl::StatusOr<v1::SetLimitResponse> ServerApi::SetLimit(const v1::Limit& limit) {
  v1::SetLimitRequest request;
  *request.mutable_limit() = limit;
  return Call(connection_, &v1::Flow::Stub::SetLimit, request);
}

absl::StatusOr<v1::SetGroupResponse> ServerApi::SetGroup(const v1::GroupSettings& settings) {
  v1::SetGroupRequest request;
  *request.mutable_settings() = settings;
  return Call(connection_, &v1::Flow::Stub::SetGroup, request);
}

absl::StatusOr<v1::SetKindResponse> ServerApi::SetKind(const v1::SetKindRequest& request) {
  return Call(connection_, &v1::Flow::Stub::SetKind, request);
}

absl::StatusOr<v1::PauseResponse> ServerApi::Pause(const v1::Selection& selection) {
  v1::PauseRequest request;
  *request.mutable_selection() = selection;
  return Call(connection_, &v1::Flow::Stub::Pause, request);
}

absl::StatusOr<v1::ResumeResponse> ServerApi::Resume(const v1::Selection& selection) {
  v1::ResumeRequest request;
  *request.mutable_selection() = selection;
  return Call(connection_, &v1::Flow::Stub::Resume, request);
}

absl::StatusOr<v1::ListFlowResponse> ServerApi::ListFlow(const std::string& page_token) {
  v1::ListFlowRequest request;
  request.set_page_token(page_token);
  return Call(connection_, &v1::Flow::Stub::List, request);
}

absl::Status ServerApi::Watch(const std::string& kind, const std::string& key,
                              const std::function<absl::Status(const v1::WatchResponse&)>& take) {
  v1::WatchRequest request;
  request.set_kind(kind);
  request.set_key(key);
  return connection_.Retry([&](const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    const auto stream = v1::Actors::Stub(channel).Watch(&context, request);
    absl::Status status;
    for (v1::WatchResponse news; status.ok() && stream->Read(&news);) {
      connection_.NoteProgress();
      status = take(news);
    }
    if (!status.ok()) context.TryCancel();
    status.Update(FromGrpc(stream->Finish()));
    return status.ok() ? absl::UnavailableError("the server ended the watch") : status;
  });
}

absl::Status ServerApi::Reload() {
  return CallOnce(connection_, &v1::Admin::Stub::Reload, v1::ReloadRequest(),
                  "`gyre status` shows how far the reload got")
      .status();
}

absl::StatusOr<v1::BackupResponse> ServerApi::Backup(const std::string& folder) {
  v1::BackupRequest request;
  request.set_folder(folder);
  return CallOnce(connection_, &v1::Admin::Stub::Backup, request,
                  "remove the folder and try again");
}

absl::StatusOr<v1::AdvanceClockResponse> ServerApi::AdvanceClock(absl::Duration by) {
  v1::AdvanceClockRequest request;
  if (by == absl::ZeroDuration()) return Call(connection_, &v1::Admin::Stub::AdvanceClock, request);
  SetDuration(*request.mutable_by(), by);
  return CallOnce(connection_, &v1::Admin::Stub::AdvanceClock, request,
                  "`gyre clock` shows whether the clock has moved");
}

absl::StatusOr<ServerApi::Reports> ServerApi::RetryJobs(std::span<const std::string> ids) {
  v1::RetryRequest request;
  request.mutable_ids()->Add(ids.begin(), ids.end());
  const auto response = CallOnce(connection_, &v1::Jobs::Stub::Retry, request,
                                 "`gyre list` shows which jobs were retried");
  if (!response.ok()) return response.status();
  return response->reports();
}

absl::StatusOr<v1::RewindResponse> ServerApi::Rewind(const v1::RewindRequest& request) {
  return CallOnce(connection_, &v1::Jobs::Stub::Rewind, request,
                  "`gyre history` shows whether the job was rewound");
}

absl::Status ServerApi::DeleteSchedule(const std::string& name) {
  v1::DeleteScheduleRequest request;
  request.set_name(name);
  return CallOnce(connection_, &v1::Schedules::Stub::Delete, request,
                  "`gyre schedule list` shows whether the schedule is still there")
      .status();
}

absl::StatusOr<v1::RemoveLimitResponse> ServerApi::RemoveLimit(const std::string& name) {
  v1::RemoveLimitRequest request;
  request.set_name(name);
  return CallOnce(connection_, &v1::Flow::Stub::RemoveLimit, request,
                  "`gyre limit list` shows whether the limit is still there");
}

absl::StatusOr<v1::WhyResponse> ServerApi::TryWhy(const std::string& id, absl::Duration timeout) {
  v1::WhyRequest request;
  request.set_id(id);
  return CallOnce(connection_, &v1::Jobs::Stub::Why, request, "try again", timeout);
}

absl::StatusOr<v1::ListFlowResponse> ServerApi::TryListFlow(const std::string& page_token,
                                                            absl::Duration timeout) {
  v1::ListFlowRequest request;
  request.set_page_token(page_token);
  return CallOnce(connection_, &v1::Flow::Stub::List, request, "try again", timeout);
}

}  // namespace gyre
