#include "services/engine/dispatch/handler_dispatcher.h"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Enough turns for a reply to get from the engine to its client.
constexpr int kMaxYields = 8;

}  // namespace

void HandlerDispatcher::Run() {
  if (turns_.empty() || !picker_.HasRoom(*this)) return;
  // A handler may block the loop, so replies and commits that are on their way go first.
  if (yields_ == 0) announced_ = context_.committer.announced();
  if (!context_.engine.host().AnyHasMail() || ++yields_ > kMaxYields) {
    const Busy busy(context_.engine.host(), ServiceId::kHandlers);
    yields_ = 0;
    StartOne(turns_.PopFront());
  }
  if (!turns_.empty()) context_.loop.QueueMailbox(*this);
}

void HandlerDispatcher::StartOne(Kind& kind) {
  survey_.Update(kind);
  const auto allowed = [&](int priority) { return runner_.HasRoom(kind, UrgencyOf(priority)); };
  const auto fits = [this](const LiveJob& suspect) { return runner_.Fits(suspect); };
  const size_t concurrency = kind.handler->concurrency;
  const size_t slots = concurrency - std::min(kind.running - kind.calling, concurrency);
  LiveJob* job = picker_.Next(kind, {allowed, fits, slots}).job;
  if (job == nullptr || !Runner::KeepsPace(*job)) return;
  if (job->starts_after <= announced_) {
    picker_.RecordWait(*job);
    picker_.OnStarted(static_cast<GroupQueue&>(*job->queue), 1);
    return runner_.Start(*job);
  }
  // Its submitter's reply has had only some of the yields.
  if (job->starts_after <= context_.committer.announced()) return Wake(kind);
  if (std::exchange(kind.awaits_commit, true)) return;
  context_.committer.WhenAnnounced(job->starts_after, [this, &kind] {
    kind.awaits_commit = false;
    Wake(kind);
  });
}

}  // namespace gyre
