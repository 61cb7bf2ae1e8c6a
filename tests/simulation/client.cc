#include "tests/simulation/client.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace gyre::simulation {

void Client::Step() {
  if (connection_.Renew()) Resume();
  if (!connection_.open() || world_.calm || world_.lull) return;
  // Its kind's backlog must never be full.
  const auto unfinished =
      std::ranges::count_if(actor_.jobs, [](const SentJob& job) { return !job.outcome; });
  if (world_.OneIn(80) && unfinished < kMaxBacklog / 5) {
    for (int64_t count = 1 + world_.Below(2); count > 0; --count) Submit(ChooseNature());
  }
  if (world_.OneIn(200)) Repeat();
  if (world_.OneIn(100)) ReadState();
}

void Client::Resume() {
  for (size_t sequence = 0; sequence < actor_.jobs.size(); ++sequence) {
    if (!actor_.jobs[sequence].outcome.has_value()) Follow(sequence);
  }
  if (world_.OneIn(2)) Watch();
}

void Client::Follow(size_t sequence) {
  SentJob& job = actor_.jobs[sequence];
  internal::Request request;
  if (job.id.empty()) {
    internal::Submission& submission = *request.mutable_submit();
    *submission.mutable_job() = job.spec;
    submission.set_wait(true);
    submission.mutable_token()->set_sender(sender_);
    submission.mutable_token()->set_sequence(sequence);
    const auto unanswered = std::ranges::find(actor_.jobs, "", &SentJob::id);
    submission.mutable_token()->set_answered_below(unanswered - actor_.jobs.begin());
  } else {
    request.set_wait(ParseJobId(job.id).value_or(0));
  }
  connection_.Follow(request, [this, &job](const internal::Reply& reply) {
    if (reply.report().code() != 0) {
      Violation("guarantee 1: " + job.spec.payload() + " got: " + reply.report().message());
    }
    History::Saw(actor_, job, reply.report().job());
  });
}

Nature Client::ChooseNature() {
  if (!cluster_.has_poison() || !world_.OneIn(6)) return Nature::kPlain;
  constexpr std::array kNatures = {Nature::kSlow,
                                   Nature::kSlow,
                                   Nature::kSlow,
                                   Nature::kCrashesKernel,
                                   Nature::kGetsKernelKilled,
                                   Nature::kKillsNode};
  return world_.OneOf(kNatures);
}

void Client::Submit(Nature nature) {
  v1::JobSpec& spec = actor_.jobs.emplace_back().spec;
  spec.set_kind(actor_.kind);
  spec.set_key(actor_.key);
  spec.set_group(cluster_.AnyGroup());
  spec.set_payload(absl::StrCat("[", sender_, ".", actor_.jobs.size(),
                                std::string(1, static_cast<char>(nature)), "]"));
  if (world_.OneIn(2)) spec.set_idempotency_key(spec.payload());
  if (nature == Nature::kOverrunning || (nature != Nature::kSlow && world_.OneIn(3))) {
    spec.mutable_timeout()->set_nanos(20 * kMs);
  }
  Follow(actor_.jobs.size() - 1);
}

void Client::Repeat() {
  if (actor_.jobs.empty()) return;
  SentJob& job = actor_.jobs[world_.Below(std::ssize(actor_.jobs))];
  if (job.id.empty() || job.spec.idempotency_key().empty()) return;
  internal::Request request;
  *request.mutable_submit()->mutable_job() = job.spec;
  const bool altered = world_.OneIn(3);
  if (altered) request.mutable_submit()->mutable_job()->set_payload("[altered]");
  connection_.Follow(request, [this, &job, altered](const internal::Reply& reply) {
    const auto wanted = altered ? absl::StatusCode::kAlreadyExists : absl::StatusCode::kOk;
    if (reply.report().code() != static_cast<int>(wanted)) {
      Violation("guarantee 4: a repeat of " + job.spec.payload() + " got " + reply.DebugString());
    }
    if (!altered) History::Saw(actor_, job, reply.report().job());
  });
}

void Client::ReadState() {
  const size_t at_least = cluster_.clocks_may_stop() ? 0 : actor_.committed_bytes;
  const internal::Request request = StateRequest(actor_.kind, actor_.key);
  connection_.Follow(request, [this, at_least](const internal::Reply& reply) {
    if (reply.actor().state().size() < at_least) Violation("a read went back in time");
    actor_.states_seen.insert(reply.actor().state());
  });
}

void Client::Watch() {
  internal::Request request;
  request.mutable_watch()->set_kind(actor_.kind);
  request.mutable_watch()->set_key(actor_.key);
  connection_.Follow(request, [this](const internal::Reply& reply) {
    actor_.states_seen.insert(reply.actor().state());
    for (const std::string& event : reply.actor().events()) actor_.events_seen.push_back(event);
  });
}

}  // namespace gyre::simulation
