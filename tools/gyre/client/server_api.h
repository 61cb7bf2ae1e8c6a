// The server's calls, other than the streams of jobs, as functions. It belongs to one thread, and
// every call blocks.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "gyre/v1/access.pb.h"
#include "gyre/v1/actors.pb.h"
#include "gyre/v1/admin.pb.h"
#include "gyre/v1/flow.pb.h"
#include "gyre/v1/jobs.pb.h"
#include "gyre/v1/schedules.pb.h"
#include "gyre/v1/search.pb.h"
#include "tools/gyre/client/connection.h"

namespace gyre {

class ServerApi {
 public:
  using Reports = google::protobuf::RepeatedPtrField<v1::Report>;

  explicit ServerApi(std::string address,
                     ClientCredentials credentials = ClientCredentials::FromEnvironment())
      : connection_(std::move(address), std::move(credentials)) {}

  // These retry.
  absl::StatusOr<v1::Job> Get(const std::string& id);
  absl::StatusOr<v1::Job> Wait(const std::string& id,
                               absl::Duration timeout = absl::InfiniteDuration());
  absl::StatusOr<v1::GetStateResponse> GetState(const std::string& kind, const std::string& key);
  absl::StatusOr<v1::LogResponse> Log(const std::string& id, uint64_t first);
  absl::StatusOr<v1::StatusResponse> Status(bool cluster = false);
  absl::StatusOr<v1::ListStallsResponse> ListStalls(bool cluster = false);
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers();
  absl::Status Scale(uint32_t kernels);
  absl::StatusOr<v1::FindJobsResponse> FindJobs(const v1::FindJobsRequest& request);
  absl::StatusOr<v1::CountErrorsResponse> CountErrors(const v1::CountErrorsRequest& request);
  absl::StatusOr<v1::ChangeJobsResponse> ChangeJobs(const v1::ChangeJobsRequest& request);
  absl::StatusOr<v1::FindActorsResponse> FindActors(const v1::FindActorsRequest& request);
  absl::StatusOr<v1::PurgeResponse> Purge(const v1::PurgeRequest& request);
  absl::StatusOr<v1::ListTokensResponse> ListTokens();
  absl::StatusOr<v1::ListAuditResponse> ListAudit(const v1::ListAuditRequest& request);
  absl::StatusOr<Reports> CancelJobs(std::span<const std::string> ids);
  absl::StatusOr<Reports> ForceCancelJobs(std::span<const std::string> ids);
  absl::StatusOr<v1::HistoryResponse> History(const std::string& id, uint32_t position);
  absl::StatusOr<v1::TreeResponse> Tree(const std::string& id);
  // It needs an idempotency key. One that names an actor is not sent twice, since that key would
  // not keep it from the actor's next job.
  absl::StatusOr<v1::SignalResponse> Signal(const v1::SignalRequest& request);
  absl::StatusOr<v1::PutScheduleResponse> PutSchedule(const v1::Schedule& schedule);
  absl::StatusOr<v1::ListSchedulesResponse> ListSchedules(const std::string& page_token);
  absl::StatusOr<v1::WhyResponse> Why(const std::string& id);
  absl::StatusOr<v1::SetLimitResponse> SetLimit(const v1::Limit& limit);
  absl::StatusOr<v1::SetGroupResponse> SetGroup(const v1::GroupSettings& settings);
  absl::StatusOr<v1::SetKindResponse> SetKind(const v1::SetKindRequest& request);
  absl::StatusOr<v1::PauseResponse> Pause(const v1::Selection& selection);
  absl::StatusOr<v1::ResumeResponse> Resume(const v1::Selection& selection);
  absl::StatusOr<v1::ListFlowResponse> ListFlow(const std::string& page_token);
  // Goes on until `take` or the server gives an error. Each new stream starts with the state.
  absl::Status Watch(const std::string& kind, const std::string& key,
                     const std::function<absl::Status(const v1::WatchResponse&)>& take);

  // These do not ask twice, since a second request would act again or be refused for the first.
  absl::Status Reload();
  absl::StatusOr<v1::BackupResponse> Backup(const std::string& folder);
  absl::StatusOr<v1::AdvanceClockResponse> AdvanceClock(absl::Duration by);
  absl::StatusOr<Reports> RetryJobs(std::span<const std::string> ids);
  absl::StatusOr<v1::RewindResponse> Rewind(const v1::RewindRequest& request);
  absl::Status DeleteSchedule(const std::string& name);
  absl::StatusOr<v1::RemoveLimitResponse> RemoveLimit(const std::string& name);
  absl::StatusOr<v1::CreateTokenResponse> CreateToken(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::RevokeTokenResponse> RevokeToken(const std::string& name);

  // For a caller that would rather do without the answer than wait for it. They ask once.
  absl::StatusOr<v1::WhyResponse> TryWhy(const std::string& id, absl::Duration timeout);
  absl::StatusOr<v1::ListFlowResponse> TryListFlow(const std::string& page_token,
                                                   absl::Duration timeout);

  Connection& connection() { return connection_; }

 private:
  Connection connection_;
};

}  // namespace gyre
