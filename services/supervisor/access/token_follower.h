// Keeps the node's copy of the stored tokens up to date. While the coordinator cannot be reached,
// the last copy stays in force.
#pragma once

#include <optional>

#include "absl/functional/any_invocable.h"
#include "kernel/timer.h"
#include "services/routing/requester.h"
#include "services/supervisor/cluster/cluster_node.h"

namespace gyre {

// Used on the main thread's loop. Its arguments must outlive it.
class TokenFollower {
 public:
  // It is also called when a token has just expired.
  using OnChange = absl::AnyInvocable<void(const internal::StoredTokens&)>;

  TokenFollower(Router& router, const ClusterNode& node, OnChange on_change);

 private:
  void Ask();
  void OnAnswer(const Answer& answer);
  void Announce();

  Router& router_;
  const ClusterNode& node_;
  OnChange on_change_;
  internal::StoredTokens tokens_;
  absl::Time next_expiry_ = absl::InfiniteFuture();
  std::optional<Requester> requester_;
  Timer retry_;
  Timer expiry_check_;
};

}  // namespace gyre
