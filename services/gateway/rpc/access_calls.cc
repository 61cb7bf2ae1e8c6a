// The Access service.

#include <utility>

#include "services/gateway/rpc/unary_call.h"
#include "services/protocol/access_requests.h"
#include "services/security/tokens.h"

namespace gyre::rpc {
namespace {

using CreateToken =
    UnaryMethod<&GatewayService::access, v1::CreateTokenRequest, v1::CreateTokenResponse>;

// The secret never leaves this kernel, but for the answer.
class CreateTokenCall final : public UnaryCall<CreateToken> {
 public:
  using UnaryCall::UnaryCall;

 private:
  void Begin() override {
    // A server that checks nothing has not looked at the call's headers.
    const auto admitted = gateway().guard->Identify(*context(), Access::kMakeToken);
    if (!admitted.ok()) return End(admitted.status());
    out_.set_secret(NewStoredToken());
    absl::StatusOr<internal::Request> request = CreationOf(in_, DigestOfStoredToken(out_.secret()));
    if (!request.ok()) return End(request.status());
    *out_.mutable_token() = request->create_token().token();
    Send(0, *std::move(request));
  }

  void OnAnswer(Answer& answer) override {
    *out_.mutable_warnings() = answer.head().warnings();
    if (answer.last || answer.aborted) End(StatusOf(answer.head().report()));
  }
};

struct ListTokens
    : UnaryMethod<&GatewayService::access, v1::ListTokensRequest, v1::ListTokensResponse> {
  static absl::StatusOr<internal::Request> Ask(In&, const Limits&) {
    internal::Request request;
    request.mutable_list_tokens();
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_token_list()); }
};

struct RevokeToken
    : UnaryMethod<&GatewayService::access, v1::RevokeTokenRequest, v1::RevokeTokenResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    return RevocationOf(in.name());
  }
  static void Fill(internal::Reply& reply, Out& out) { *out.mutable_warnings() = reply.warnings(); }
};

struct ListAudit
    : UnaryMethod<&GatewayService::access, v1::ListAuditRequest, v1::ListAuditResponse> {
  static absl::StatusOr<internal::Request> Ask(In& in, const Limits&) {
    internal::Request request;
    *request.mutable_list_audit() = std::move(in);
    return request;
  }
  static void Fill(internal::Reply& reply, Out& out) { out.Swap(reply.mutable_audit_log()); }
};

}  // namespace

void ListenForAccessCalls(GatewayService& gateway) {
  for (int i = 0; i < kListenersPerRareMethod; ++i) {
    Call::Listen<CreateTokenCall>(gateway);
    Call::Listen<SingleCall<ListTokens>>(gateway);
    Call::Listen<SingleCall<RevokeToken>>(gateway);
    Call::Listen<SingleCall<ListAudit>>(gateway);
  }
}

}  // namespace gyre::rpc
