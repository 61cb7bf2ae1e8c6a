#include "tests/simulation/tokens.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {

void TokenFollower::Act() {
  if (world_.now_ns() < silent_until_ns_) return;
  internal::Request request;
  request.mutable_follow_tokens()->set_version(tokens_.version());
  Ask(request, [this](const internal::Reply& reply) {
    if (reply.has_tokens()) tokens_ = reply.tokens();
    if (world_.Fault(20)) silent_until_ns_ = world_.now_ns() + 1500 * kMs;
  });
}

void TokenKeeper::Act() {
  if (!world_.Fault(200)) return;
  if (kept_.empty()) return Create();
  // A late copy of its creation would bring it back.
  if (world_.now_ns() >= created_ns_ + kCopiesArriveNs) Revoke(std::exchange(kept_, ""));
}

void TokenKeeper::Create() {
  const std::string name = absl::StrCat("token", ++created_);
  internal::Request request;
  request.mutable_create_token()->mutable_token()->set_name(name);
  request.mutable_create_token()->set_digest(name);
  Ask(request, [this, name](const internal::Reply& reply) {
    RequireOk(reply, "a new token");
    kept_ = name;
    created_ns_ = world_.now_ns();
    if (reply.warnings().empty() && !follower_.Has(name)) {
      Violation("a token was confirmed before its node had it");
    }
  });
}

void TokenKeeper::Revoke(const std::string& name) {
  internal::Request request;
  request.set_revoke_token(name);
  Ask(request, [this, name](const internal::Reply& reply) {
    // An earlier copy may have revoked it.
    if (reply.report().code() == 0 && reply.warnings().empty() && follower_.Has(name)) {
      Violation("a revocation was confirmed while its node had the token");
    }
  });
}

void TokenKeeper::Check(const History::Ask& ask) {
  internal::Request request;
  request.mutable_list_tokens();
  const internal::Reply reply = ask(request);
  std::string listed;
  for (const v1::Token& token : reply.token_list().tokens()) listed += token.name();
  if (listed != kept_) Violation("a token was lost, or outlived its revocation");
}

}  // namespace gyre::simulation
