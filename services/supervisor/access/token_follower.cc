#include "services/supervisor/access/token_follower.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "services/protocol/times.h"

namespace gyre {
namespace {

// The wall clock can step, so it is looked at, and not waited for.
constexpr absl::Duration kCheckExpiryEvery = absl::Seconds(1);

}  // namespace

TokenFollower::TokenFollower(Router& router, const ClusterNode& node, OnChange on_change)
    : router_(router),
      node_(node),
      on_change_(std::move(on_change)),
      retry_(router.loop()),
      expiry_check_(router.loop()) {
  expiry_check_.StartInterval(kCheckExpiryEvery, [this] {
    if (absl::Now() >= next_expiry_) Announce();
  });
  Ask();
}

// To ask again is also to confirm the last change.
void TokenFollower::Ask() {
  requester_.emplace(router_, router_, [this](const Answer& answer) { OnAnswer(answer); });
  internal::Request request;
  request.mutable_follow_tokens()->set_node(node_.id());
  request.mutable_follow_tokens()->set_version(tokens_.version());
  requester_->Send(0, std::move(request));
}

void TokenFollower::OnAnswer(const Answer& answer) {
  if (!answer.last && !answer.aborted) return;
  if (!answer.head().has_tokens()) {
    return retry_.Start(Requester::kAskAgainAfter, [this] { Ask(); });
  }
  tokens_ = answer.head().tokens();
  Announce();
  Ask();
}

void TokenFollower::Announce() {
  const absl::Time now = absl::Now();
  next_expiry_ = absl::InfiniteFuture();
  for (const auto& [digest, token] : tokens_.by_digest()) {
    const absl::Time expires = absl::UnixEpoch() + ToDuration(token.expires());
    if (expires > now) next_expiry_ = std::min(next_expiry_, expires);
  }
  on_change_(tokens_);
}

}  // namespace gyre
