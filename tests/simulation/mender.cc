#include "tests/simulation/mender.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {
namespace {

constexpr size_t kMaxBrokenJobs = 8;

internal::Request BulkRetry(const std::string& page_token) {
  internal::Request request;
  request.mutable_change_jobs()->mutable_filter()->set_kind(kBrokenKind);
  request.mutable_change_jobs()->set_action(v1::JOB_ACTION_RETRY);
  request.mutable_change_jobs()->set_page_token(page_token);
  return request;
}

}  // namespace

void Mender::Act() {
  if (!world_.Fault(30)) return;
  if (accepted_.size() < kMaxBrokenJobs && world_.OneIn(2)) return Submit();
  found_.clear();
  world_.OneIn(2) ? SearchFrom("") : RetryFrom("");
}

void Mender::Submit() {
  internal::Request request;
  v1::JobSpec& job = *request.mutable_submit()->mutable_job();
  job.set_kind(kBrokenKind);
  job.set_idempotency_key(absl::StrCat(accepted_.size()));
  Ask(request, [this](const internal::Reply& reply) {
    RequireOk(reply, "a job");
    accepted_.insert(reply.report().job().id());
  });
}

void Mender::SearchFrom(const std::string& page_token) {
  internal::Request request;
  request.mutable_list()->mutable_filter()->set_kind(kBrokenKind);
  request.mutable_list()->set_page_size(3);
  request.mutable_list()->set_page_token(page_token);
  Ask(request, [this](const internal::Reply& reply) {
    if (!reply.has_jobs()) return;
    for (const v1::Job& job : reply.jobs().jobs()) {
      if (!found_.insert(job.id()).second) Violation("a search found " + job.id() + " twice");
    }
    if (!reply.jobs().next_page_token().empty()) return SearchFrom(reply.jobs().next_page_token());
    if (found_ != accepted_) Violation("a search missed a job");
  });
}

void Mender::RetryFrom(const std::string& page_token) {
  Ask(BulkRetry(page_token), [this](const internal::Reply& reply) {
    if (!reply.changed().next_page_token().empty()) RetryFrom(reply.changed().next_page_token());
  });
}

void Mender::Check(const History::Ask& ask) {
  internal::Request count;
  count.mutable_count_errors()->mutable_filter()->set_kind(kBrokenKind);
  const auto all_failed = [this](const internal::Reply& reply) {
    const auto& errors = reply.errors().errors();
    return (errors.empty() ? 0 : errors[0].count()) == accepted_.size();
  };
  if (!all_failed(Poll(ask, count, all_failed))) Violation("the failures are miscounted");

  std::multiset<std::string> retried;
  std::string page_token;
  do {
    const v1::ChangeJobsResponse page = ask(BulkRetry(page_token)).changed();
    for (const v1::Job& job : page.jobs()) retried.insert(job.id());
    page_token = page.next_page_token();
  } while (!page_token.empty());
  if (!std::ranges::equal(retried, accepted_)) Violation("a bulk retry missed or repeated a job");
}

}  // namespace gyre::simulation
