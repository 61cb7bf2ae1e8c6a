#include "tests/simulation/customers.h"

#include <memory>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {
namespace {

constexpr char kKind[] = "own";
constexpr char kLeaver[] = "leaver";
constexpr char kStayer[] = "stayer";
constexpr int kKeys = 3;
// By when whatever was on its way during the faults has arrived.
constexpr int64_t kSettleNs = 400 * kMs;

SharedCaller TokenFor(const std::string& group) {
  const auto caller = std::make_shared<internal::Caller>();
  caller->set_name(group);
  caller->mutable_scope()->set_group(group);
  return caller;
}

std::string KeyOf(const std::string& group, int64_t number) {
  return absl::StrCat(group, "/", number);
}

}  // namespace

Customers::OwnWorker::OwnWorker(Cluster& cluster, const std::string& group)
    : WorkerProcess(cluster, TokenFor(group)), group_(group) {}

void Customers::OwnWorker::Introduce(v1::WorkRequest& first) {
  first.set_slots(2);
  first.mutable_hello()->add_kinds(kKind);
}

// A payload is the number of follow-ups that are still to come, one from another.
void Customers::OwnWorker::Begin(const v1::Assignment& assignment, Attempt& attempt) {
  if (assignment.group() != group_) Violation("a worker got a job of another group");
  attempt.done_ns = world_.now_ns() + world_.Below(10 * kMs);
  v1::Success& success = *attempt.outcome.mutable_success();
  if (!assignment.key().empty()) success.set_state("seen");
  if (assignment.payload() == "0") return;
  v1::JobSpec& next = *success.add_follow_ups();
  next.set_kind(kKind);
  next.set_key(KeyOf(group_, world_.Below(kKeys)));
  next.set_payload(absl::StrCat(std::stoi(assignment.payload()) - 1));
}

Customers::Customers(Cluster& cluster)
    : cluster_(cluster),
      world_(cluster.world()),
      leaver_(cluster, kLeaver),
      stayer_(cluster, kStayer),
      connection_(cluster, TokenFor(kLeaver), /*break_odds=*/800) {}

void Customers::Step() {
  leaver_.Step();
  stayer_.Step();
  if (connection_.Renew() && page_token_.has_value()) PurgeFrom(std::string(*page_token_));
  if (!connection_.open()) return;
  if (world_.calm) calm_since_ns_ = std::min(calm_since_ns_, world_.now_ns());
  if (world_.Fault(40)) Submit();
  if (page_token_.has_value() || purged_when_calm_) return;
  is_last_purge_ = world_.calm && world_.now_ns() > calm_since_ns_ + kSettleNs;
  if (!is_last_purge_ && !world_.Fault(400)) return;
  accepted_before_ = accepted_.size();
  PurgeFrom("");
}

// It is the gateway that keeps a submission within its scope, so this stream can submit for both.
void Customers::Submit() {
  const bool leaves = world_.OneIn(2);
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  job.set_kind(kKind);
  job.set_group(leaves ? kLeaver : kStayer);
  if (!world_.OneIn(3)) job.set_key(KeyOf(job.group(), world_.Below(kKeys)));
  job.set_payload(absl::StrCat(world_.Below(3)));
  connection_.Ask(request, [this, leaves](const internal::Reply& reply) {
    const std::optional<JobId> id = ParseJobId(reply.report().job().id());
    if (!id.has_value()) return;
    accepted_.push_back({*id, leaves});
    if (!leaves) CheckGone(*id);
  });
}

// As far as the leaver's token can tell.
void Customers::CheckGone(JobId id) {
  connection_.Ask(GetRequest(id), [id](const internal::Reply& reply) {
    if (reply.report().has_job()) Violation("a token could read " + FormatJobId(id));
  });
}

void Customers::PurgeFrom(const std::string& page_token) {
  page_token_ = page_token;
  internal::Request request;
  request.mutable_purge()->set_group(kLeaver);
  request.mutable_purge()->set_page_token(page_token);
  connection_.Ask(request, [this](const internal::Reply& reply) {
    page_token_.reset();
    if (!reply.has_purged()) return;
    erased_ += reply.purged().jobs();
    if (const std::string& next = reply.purged().next_page_token(); !next.empty()) {
      return PurgeFrom(next);
    }
    purged_when_calm_ = is_last_purge_;
    if (accepted_before_ == 0 || cluster_.clocks_may_stop()) return;
    CheckGone(accepted_[accepted_before_ - 1].id);
  });
}

void Customers::Check(const History::Ask& ask) const {
  for (const auto& [id, leaves] : accepted_) {
    if (ask(GetRequest(id)).report().has_job() == !leaves) continue;
    Violation(FormatJobId(id) + (leaves ? " outlived its purge" : " was lost to another's purge"));
  }
  for (int key = 0; key < kKeys; ++key) {
    if (ask(StateRequest(kKind, KeyOf(kLeaver, key))).actor().state().empty()) continue;
    Violation("the state of " + KeyOf(kLeaver, key) + " outlived its purge");
  }
  internal::Request request;
  request.mutable_list()->mutable_filter()->set_group(kLeaver);
  const internal::Reply left = ask(request);
  if (!left.has_jobs()) Violation("a search got: " + left.report().message());
  if (!left.jobs().jobs().empty()) Violation("a follow-up outlived its purge");
  request.mutable_list_audit();
  if (erased_ > 0 && ask(request).audit_log().entries().empty()) {
    Violation("a purge is missing from the audit log");
  }
}

}  // namespace gyre::simulation
