#include "services/routing/requester.h"

#include <utility>

namespace gyre {
namespace {

constexpr size_t kBulkBytes = size_t{64} << 10;

}  // namespace

Submission BatchOfOne(uint64_t tag, internal::Request& request) {
  internal::Submission& one = *request.mutable_submit();
  Submission submission{.token = {.sender = one.token().sender(),
                                  .answered_below = one.token().answered_below(),
                                  .stream = one.token().stream(),
                                  .from_outbox = one.token().from_outbox()},
                        .defer_large = request.defer_large()};
  SubmittedJob& job = submission.jobs.emplace_back();
  job.tag = tag;
  job.sequence = one.token().sequence();
  job.spec = Spec(one.job());
  job.wait = one.wait();
  if (one.has_parent() || !one.failure().empty()) {
    one.clear_job();
    job.extras.reset(request.release_submit());
  }
  return submission;
}

Requester::Requester(Service& owner, Router& router, OnAnswer on_answer)
    : router_(router), session_(std::make_shared<Session>(owner.mailbox(), std::move(on_answer))) {}

void Requester::Send(uint64_t tag, internal::Request request) {
  if (request.has_submit()) return Submit(BatchOfOne(tag, request));
  Ask(0, tag, std::make_shared<RequestBody>(std::move(request)));
}

void Requester::SendTo(uint64_t member, uint64_t tag, internal::Request request) {
  Ask(member, tag, std::make_shared<RequestBody>(std::move(request)));
}

void Requester::Complete(uint64_t tag, Completion completion) {
  Ask(0, tag, std::make_shared<RequestBody>(std::move(completion)));
}

void Requester::Record(uint64_t tag, std::shared_ptr<RequestBody> steps) {
  Ask(0, tag, std::move(steps));
}

void Requester::Ask(uint64_t member, uint64_t tag, std::shared_ptr<RequestBody> body) {
  if (session_->closed) return;
  ++session_->unfinished;
  router_.Send(&Router::Ask, session_, member, tag, std::move(body));
}

void Requester::Submit(Submission submission) {
  if (session_->closed || submission.jobs.empty()) return;
  session_->unfinished += submission.jobs.size();
  submission.bulk = session_->submitting_bytes >= kBulkBytes;
  for (const SubmittedJob& job : submission.jobs) session_->submitting_bytes += WeightOf(job);
  // One large job is not a flood.
  submission.bulk |= submission.jobs.size() > 1 && session_->submitting_bytes >= kBulkBytes;
  router_.Send(&Router::Submit, session_, std::move(submission));
}

void Requester::Close() {
  if (std::exchange(session_->closed, true) || session_->unfinished == 0) return;
  router_.Send(&Router::Close, session_);
}

}  // namespace gyre
