#include "services/routing/locator.h"

#include <utility>

#include "services/protocol/placement.h"
#include "services/protocol/reports.h"

namespace gyre {

Locator::Locator(Service& owner, Router& router, PassOn pass_on, size_t partitions)
    : pass_on_(std::move(pass_on)),
      partitions_(partitions),
      requester_(owner, router, [this](const Answer& answer) { OnAnswer(answer); }),
      forgetter_(owner, router, [](const Answer&) {}) {}

void Locator::Submit(Submission submission, uint64_t sent_below) {
  const Token& token = submission.token;
  std::vector<SubmittedJob>& jobs = submission.jobs;
  if (token.stream == 0 || jobs.empty() || jobs.front().sequence >= sent_below) {
    return pass_on_(std::move(submission));
  }
  Submission sought{token, submission.form, submission.defer_large};
  for (SubmittedJob& job : std::exchange(jobs, {})) {
    const bool is_sought = job.sequence < sent_below && !PartitionFor(job, token).has_value();
    if (is_sought && !std::exchange(asked_, true)) {
      AskAll(token, requester_, /*only_to_forget=*/false);
    }
    const bool is_held = is_sought && !requester_.idle();
    if (is_sought && !is_held) Place(job);
    if (is_held) held_bytes_ += WeightOf(job);
    (is_held ? sought.jobs : jobs).push_back(std::move(job));
  }
  if (!sought.jobs.empty()) held_.push_back(std::move(sought));
  pass_on_(std::move(submission));
}

void Locator::Forget(const Token& token) {
  if (forgetter_.idle()) AskAll(token, forgetter_, /*only_to_forget=*/true);
}

void Locator::AskAll(const Token& token, Requester& requester, bool only_to_forget) const {
  internal::Request request;
  request.mutable_locate()->set_only_to_forget(only_to_forget);
  internal::Token& sender = *request.mutable_locate()->mutable_token();
  sender.set_sender(token.sender);
  sender.set_stream(token.stream);
  sender.set_answered_below(token.answered_below);
  for (Partition partition = 0; partition < partitions_; ++partition) {
    request.mutable_locate()->set_partition(partition);
    requester.Send(partition, request);
  }
}

void Locator::OnAnswer(const Answer& answer) {
  if (const absl::Status status = StatusOf(answer.head().report()); !status.ok()) {
    requester_.Close();
    return pass_on_(status);
  }
  for (const uint64_t sequence : answer.head().sequences()) found_[sequence] = answer.tag;
  if (!requester_.idle()) return;
  held_bytes_ = 0;
  for (Submission& submission : std::exchange(held_, {})) {
    for (SubmittedJob& job : submission.jobs) Place(job);
    pass_on_(std::move(submission));
  }
}

void Locator::Place(SubmittedJob& job) const {
  if (const auto found = found_.find(job.sequence); found != found_.end()) {
    job.partition = found->second;
  }
}

}  // namespace gyre
