#include "services/engine/ownership.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernel/future.h"
#include "kernel/sleep.h"
#include "services/common/node.h"
#include "services/common/rare_path.h"

namespace gyre {
namespace {

constexpr absl::Duration kPollEvery = absl::Milliseconds(10);
// How long to adopt or drop partitions for before letting the loop turn.
constexpr int64_t kSliceNs = 5'000'000;

bool IsDead(const internal::Plan& plan, uint64_t incarnation) {
  if (plan.shared()) return std::ranges::count(plan.dead(), incarnation) > 0;
  const bool same_run = NodeOf(incarnation) == NodeOf(plan.next_incarnation());
  if (same_run && incarnation >= plan.next_incarnation()) return false;
  return std::ranges::count(plan.members(), incarnation, &internal::Member::incarnation) == 0;
}

// The last kernel to have died on this one's node, if this is the oldest that is left there; or 0.
uint64_t DeathToClearUp(const internal::Plan& plan, uint64_t incarnation) {
  const auto is_sibling = [incarnation](uint64_t other) {
    return NodeOf(other) == NodeOf(incarnation);
  };
  for (const internal::Member& member : plan.members()) {
    if (is_sibling(member.incarnation()) && member.incarnation() < incarnation) return 0;
  }
  uint64_t last = 0;
  for (const internal::Death& death : plan.deaths()) {
    if (is_sibling(death.incarnation()) && IsDead(plan, death.incarnation())) {
      last = death.incarnation();
    }
  }
  return last;
}

Takeover TakeoverBy(uint64_t incarnation, const internal::Plan& plan) {
  Takeover takeover{.incarnation = incarnation};
  for (const internal::Death& death : plan.deaths()) {
    takeover.witnessed.insert(death.incarnation());
    for (const internal::Suspect& suspect : death.suspects()) {
      takeover.accusations.push_back({suspect.job(), death.incarnation(), suspect.guilty(),
                                      death.reason(),
                                      static_cast<uint32_t>(death.suspects_size())});
    }
  }
  return takeover;
}

}  // namespace

Ownership::Ownership(Context& context, uint64_t incarnation, Holder& holder,
                     absl::AnyInvocable<void(uint64_t)> on_settled)
    : context_(context),
      incarnation_(incarnation),
      holder_(holder),
      on_settled_(std::move(on_settled)) {}

void Ownership::SetPlan(std::shared_ptr<const internal::Plan> plan) {
  plan_ = std::move(plan);
  if (follower_.valid() && !follower_.done()) return;
  follower_ = Follow();
  follower_.Start(loop_);
}

bool Ownership::Wants(Partition partition) const {
  const auto index = static_cast<int>(partition);
  return index < plan_->owners_size() && plan_->owners(index) == incarnation_;
}

Task<> Ownership::Follow() {
  while (true) {
    const uint64_t version = plan_->version();
    const bool gave_up_all = co_await GiveUp();
    const bool took_all = co_await TakeOver();
    if (version != plan_->version()) continue;
    if (gave_up_all && took_all) break;
    co_await Sleep(kPollEvery);
  }
  on_settled_(plan_->version());
}

Task<bool> Ownership::GiveUp() {
  const int64_t now_ns = loop_.NowNs();
  std::vector<Partition> dropped;
  bool all = true;
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    // One that was paused goes even if it is wanted again, and is then claimed afresh.
    int64_t& paused_ns = paused_ns_[partition];
    if (!holder_.Owns(partition) || (Wants(partition) && paused_ns == 0)) continue;
    if (paused_ns == 0) paused_ns = now_ns;
    const bool may_go = holder_.Pause(partition) || now_ns - paused_ns >= plan_->grace_ns();
    if (!may_go || loop_.NowNs() - now_ns > kSliceNs) {
      all = false;
      continue;
    }
    if (Wants(partition)) Reached<"a partition is dropped while it is wanted again">();
    holder_.Drop(partition);
    paused_ns = 0;
    dropped.push_back(partition);
  }
  if (dropped.empty()) co_return all;

  Future<absl::Status> released;
  context_.committer.WhenDurable([this, dropped, resolve = released.resolver()]() mutable {
    context_.store.Release(std::move(dropped),
                           [resolve = std::move(resolve)]() mutable { resolve(absl::OkStatus()); });
  });
  const absl::Status status = co_await released;
  co_return status.ok() && all;
}

Task<bool> Ownership::TakeOver() {
  std::vector<Partition> missing;
  for (Partition partition = 0; partition < kPartitionCount; ++partition) {
    if (Wants(partition) && !holder_.Owns(partition)) missing.push_back(partition);
  }
  // Any claim checkpoints the journals of the dead. That is most of a takeover, so a survivor does
  // it while the replacement is starting.
  const uint64_t dead = DeathToClearUp(*plan_, incarnation_);
  const bool clears_up = std::exchange(cleared_up_, dead) != dead && dead != 0;
  if (missing.empty() && !clears_up) co_return true;
  if (missing.empty()) Reached<"a survivor checkpoints the journal of a dead kernel">();

  Takeover takeover = TakeoverBy(incarnation_, *plan_);
  ClaimRequest request{missing, [plan = plan_](uint64_t other) { return IsDead(*plan, other); }};
  request.max_payload_bytes = context_.settings.limits.max_payload_bytes;
  for (const Accusation& each : takeover.accusations) request.jobs_to_load.push_back(each.job);
  Future<absl::StatusOr<std::vector<PartitionImage>>> claimed;
  context_.store.Claim(std::move(request), claimed.resolver());
  absl::StatusOr<std::vector<PartitionImage>> images = co_await claimed;
  if (!images.ok()) co_return false;
  takeover.Count(*images);
  int64_t slice_start_ns = loop_.NowNs();
  for (PartitionImage& image : *images) {
    if (loop_.NowNs() - slice_start_ns > kSliceNs) {
      co_await Sleep(absl::ZeroDuration());
      slice_start_ns = loop_.NowNs();
    }
    holder_.Adopt(std::move(image), takeover);
  }
  if (images->size() < missing.size()) Reached<"a claim brings only some of its partitions">();
  co_return images->size() == missing.size();
}

}  // namespace gyre
