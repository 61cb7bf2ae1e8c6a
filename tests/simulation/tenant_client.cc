#include "tests/simulation/tenant_client.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "services/protocol/reports.h"
#include "services/protocol/spec.h"
#include "services/protocol/times.h"
#include "tests/simulation/keys.h"

namespace gyre::simulation {
namespace {

constexpr uint64_t kTenantsSender = 2000;
// So that a kind's backlog is never full.
constexpr size_t kMaxOpen = kMaxBacklog / 2;

}  // namespace

v1::JobSpec JobOf(const std::string& kind, const std::string& group) {
  v1::JobSpec spec;
  spec.set_kind(kind);
  spec.set_group(group);
  return spec;
}

TenantClient::TenantClient(Cluster& cluster, const Ledger& ledger, Tenants& tenants)
    : cluster_(cluster), world_(cluster.world()), ledger_(ledger), tenants_(tenants) {
  for (const char* kind : kTenantKinds) {
    for (int i = 0; i < 2; ++i) {
      keyed_.emplace_back(JobOf(kind, "")).set_key(KeyInUse(world_, kind));
      const int64_t window_ns = (10 + world_.Below(100)) * kMs;
      debounced_.push_back(
          Debounced(kind, cluster_.AnyGroup(), window_ns, window_ns * world_.Below(4)));
    }
    debounced_.back().set_key(keyed_.back().key());
    // It differs only in its group, which must keep the two apart.
    v1::JobSpec twin = debounced_.back();
    twin.set_group(twin.group() == kGroups[1] ? kGroups[2] : kGroups[1]);
    debounced_.push_back(twin);
  }
}

v1::JobSpec TenantClient::Debounced(const std::string& kind, const std::string& group,
                                    int64_t window_ns, int64_t max_wait_ns) {
  v1::JobSpec spec = JobOf(kind, group);
  v1::Debounce& debounce = *spec.mutable_debounce();
  SetDuration(*debounce.mutable_window(), absl::Nanoseconds(window_ns));
  if (max_wait_ns > 0) SetDuration(*debounce.mutable_max_wait(), absl::Nanoseconds(max_wait_ns));
  do {
    debounce.set_key(absl::StrCat(world_.Below(int64_t{1} << 40)));
  } while (DebounceFingerprint(Spec(spec)) % kPartitionCount >= kPartitionsInUse);
  return spec;
}

void TenantClient::Step() {
  if (connection_.Renew()) {
    for (TenantSubmission* submission : open_) {
      if (submission->id == 0) Send(*submission);
    }
  }
  std::erase_if(open_, [this](const TenantSubmission* each) {
    return each->id != 0 && ledger_.job(each->id).finished();
  });
  if (world_.calm || open_.size() >= kMaxOpen || !world_.OneIn(world_.lull ? 250 : 80)) return;
  // Alike, so that they contend for permits or are merged.
  const v1::JobSpec spec = AnyJob();
  for (int64_t count = 1 + world_.Below(spec.has_debounce() ? 2 : 8); count > 0; --count) {
    Submit(spec, Conduct::kOrdinary);
  }
}

v1::JobSpec TenantClient::AnyJob() {
  const bool debounced = world_.OneIn(2);
  v1::JobSpec spec = debounced         ? world_.OneOf(debounced_)
                     : world_.OneIn(3) ? world_.OneOf(keyed_)
                                       : JobOf(world_.OneOf(kTenantKinds), "");
  if (world_.OneIn(4)) {
    SetDuration(*spec.mutable_expire_after(), absl::Milliseconds(1 + world_.Below(300)));
  }
  if (debounced) return spec;
  spec.set_group(world_.OneIn(8) ? kSlowGroup : cluster_.AnyGroup());
  if (world_.OneIn(5)) spec.mutable_timeout()->set_nanos(20 * kMs);
  if (world_.OneIn(5)) spec.set_priority(1);
  return spec;
}

const TenantSubmission& TenantClient::Submit(v1::JobSpec spec, Conduct conduct,
                                             std::optional<Partition> partition) {
  spec.set_payload(absl::StrCat(tenants_.submissions.size()));
  if (spec.key().empty() && !spec.has_debounce()) {
    GiveIdempotencyKey(spec, partition.has_value() ? *partition : world_.Below(kPartitionsInUse));
  }
  tenants_.submissions.push_back({std::move(spec), conduct, world_.now_ns()});
  open_.push_back(&tenants_.submissions.back());
  Send(*open_.back());
  return *open_.back();
}

void TenantClient::Send(TenantSubmission& submission) {
  internal::Request request;
  *request.mutable_submit()->mutable_job() = submission.spec;
  internal::Token& token = *request.mutable_submit()->mutable_token();
  token.set_sender(kTenantsSender);
  token.set_sequence(SequenceOf(submission.spec));
  token.set_answered_below(SequenceOf((*std::ranges::find(open_, 0, &TenantSubmission::id))->spec));
  connection_.Ask(request, [this, &submission](const internal::Reply& reply) {
    const std::string name = "submission " + submission.spec.payload();
    Trace(name + " is job " + reply.report().job().id());
    submission.id = ParseJobId(reply.report().job().id()).value_or(0);
    if (submission.id == 0) Violation(name + " got: " + reply.report().message());
  });
}

}  // namespace gyre::simulation
