// The methods of Search, and Jobs.List. Each is one request to the router.

#include "services/gateway/rpc/unary_call.h"
#include "services/protocol/search_requests.h"

namespace gyre::rpc {
namespace {

template <typename Input, typename Output, Output* (internal::Reply::*Page)()>
struct SearchMethod : UnaryMethod<&GatewayService::search, Input, Output> {
  static absl::StatusOr<internal::Request> Ask(Input& in, const Limits&) { return SearchOf(in); }
  static void Fill(internal::Reply& reply, Output& out) { out.Swap((reply.*Page)()); }
};

using FindJobs =
    SearchMethod<v1::FindJobsRequest, v1::FindJobsResponse, &internal::Reply::mutable_jobs>;
using CountErrors =
    SearchMethod<v1::CountErrorsRequest, v1::CountErrorsResponse, &internal::Reply::mutable_errors>;
using ChangeJobs =
    SearchMethod<v1::ChangeJobsRequest, v1::ChangeJobsResponse, &internal::Reply::mutable_changed>;
using FindActors =
    SearchMethod<v1::FindActorsRequest, v1::FindActorsResponse, &internal::Reply::mutable_actors>;
using Purge = SearchMethod<v1::PurgeRequest, v1::PurgeResponse, &internal::Reply::mutable_purged>;

struct List : UnaryMethod<&GatewayService::jobs, v1::ListRequest, v1::ListResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) { return SearchOf(in); }
  static void Fill(internal::Reply& reply, Out& out) {
    v1::FindJobsResponse& page = *reply.mutable_jobs();
    out.mutable_jobs()->Swap(page.mutable_jobs());
    out.mutable_lacking_partitions()->Swap(page.mutable_lacking_partitions());
    out.set_next_page_token(page.next_page_token());
  }
};

}  // namespace

void ListenForSearchCalls(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<SingleCall<FindJobs>>(gateway);
    Call::Listen<SingleCall<CountErrors>>(gateway);
    Call::Listen<SingleCall<ChangeJobs>>(gateway);
    Call::Listen<SingleCall<FindActors>>(gateway);
    Call::Listen<SingleCall<Purge>>(gateway);
    Call::Listen<SingleCall<List>>(gateway);
  }
}

}  // namespace gyre::rpc
