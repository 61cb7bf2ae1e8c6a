#include "services/engine/run/isolation.h"

#include <algorithm>
#include <utility>

#include "services/blame/blame.h"
#include "services/common/node.h"

namespace gyre {
namespace {

// Longer than a kernel's own, so that it runs out only for one that does not answer.
absl::Duration FirstPatience(const Settings& settings) { return 2 * settings.isolation; }
absl::Duration Moment(const Settings& settings) { return settings.isolation / 50; }

}  // namespace

Isolation::Isolation(Context& context, Callback on_ready, Callback on_end)
    : context_(context),
      on_ready_(std::move(on_ready)),
      on_end_(std::move(on_end)),
      timer_(context.loop),
      patience_(FirstPatience(context.settings)),
      rest_(Moment(context.settings)) {}

bool Isolation::IsReadyFor(const LiveJob& job, uint64_t incarnation) {
  if (stage_ == Stage::kIdle) {
    job_ = job.id();
    incarnation_ = incarnation;
    whole_node_ = job.progress().blame().whole_node();
    Ask(IsolationFor(job.progress().blame(), context_.settings.isolation));
  }
  return stage_ == Stage::kReady && job_ == job.id();
}

std::vector<uint64_t> Isolation::Kernels() const {
  std::vector<uint64_t> kernels = {incarnation_};
  for (const uint64_t member : context_.router.members()) {
    const bool sibling = member != incarnation_ && NodeOf(member) == NodeOf(incarnation_);
    if (whole_node_ && sibling) kernels.push_back(member);
  }
  std::ranges::sort(kernels);
  return kernels;
}

void Isolation::Ask(absl::Duration limit) {
  stage_ = Stage::kAsking;
  asked_ = Kernels();
  asked_ns_ = context_.loop.NowNs();
  replies_missing_ = 2 * asked_.size();
  timer_.Start(patience_, [this] { End(); });
  requester_.emplace(context_.engine, context_.router,
                     [this](const Answer& answer) { OnReply(answer.last); });
  internal::Request request;
  // It is withdrawn well before this, unless this kernel is blocked.
  request.set_vacate_us(Micros(2 * patience_ + limit));
  for (const uint64_t kernel : asked_) requester_->SendTo(kernel, 0, request);
}

void Isolation::OnReply(bool last) {
  if (last) return End();
  if (stage_ != Stage::kAsking || --replies_missing_ > 0) return;
  if (Kernels() != asked_) return End();
  stage_ = Stage::kReady;
  // The job may have been cancelled meanwhile.
  timer_.Start(context_.settings.isolation / 5, [this] { End(); });
  on_ready_();
}

void Isolation::Begin() {
  stage_ = Stage::kBegun;
  // A kernel that joins has not been asked.
  timer_.StartInterval(Moment(context_.settings), [this] {
    if (Kernels() != asked_) End();
  });
}

void Isolation::End() {
  if (stage_ == Stage::kIdle || stage_ == Stage::kResting) return;
  const Stage ended = std::exchange(stage_, Stage::kResting);
  // From a timer, so that the change which ended the job has been appended.
  timer_.Start(absl::ZeroDuration(), [this, ended, rest = RestAfter(ended)] {
    if (ended == Stage::kBegun) on_end_();
    // Until then the store says that the job is alone, and another's kill would be held against it.
    context_.committer.WhenDurable([this, rest] {
      requester_.reset();
      timer_.Start(rest, [this] {
        stage_ = Stage::kIdle;
        on_ready_();
      });
    });
  });
}

absl::Duration Isolation::RestAfter(Stage stage) {
  const Settings& settings = context_.settings;
  if (stage == Stage::kBegun) {
    patience_ = FirstPatience(settings);
    return rest_ = Moment(settings);
  }
  const absl::Duration spent = absl::Nanoseconds(context_.loop.NowNs() - asked_ns_);
  if (spent >= settings.isolation) patience_ = std::max(patience_, 3 * spent);
  const absl::Duration rest = std::exchange(rest_, std::min(2 * rest_, settings.isolation));
  // The jitter parts two kernels that have asked at the same time.
  return 3 * spent + rest * std::uniform_real_distribution(0.5, 1.5)(random_);
}

}  // namespace gyre
