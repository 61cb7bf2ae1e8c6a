#include "services/engine/time/catch_up.h"

#include <utility>

namespace gyre {
namespace {

constexpr absl::Duration kPollEvery = absl::Milliseconds(1);

}  // namespace

CatchUp::CatchUp(Context& context, WorkingSet& jobs, Outbox& outbox, Alarms& alarms,
                 Timetable& timetable)
    : context_(context),
      jobs_(jobs),
      outbox_(outbox),
      alarms_(alarms),
      timetable_(timetable),
      timer_(context.loop) {}

void CatchUp::Ask(Partition partition, Asker asker) {
  // Its router may be holding the outbox's messages until it has a reply.
  context_.TellUnderWay(asker);
  waiters_.push_back({partition, std::move(asker), context_.NowUs()});
  alarms_.Wake();
  timetable_.Wake();
  if (!timer_.active()) timer_.Start(kPollEvery, [this] { Poll(); });
}

bool CatchUp::HasCaughtUp(Waiter& waiter) {
  // A partition that is being given up has its jobs in no queue. Its next owner will be asked.
  if (jobs_.owned(waiter.partition)->paused) return false;
  if (alarms_.HasDue(waiter.asked_us) || timetable_.HasDue(waiter.asked_us)) return false;
  if (!waiter.posted_before) waiter.posted_before = context_.NextTick();
  return outbox_.HasDelivered(waiter.partition, *waiter.posted_before);
}

void CatchUp::Poll() {
  std::vector<Asker> done;
  for (Waiter& waiter : std::exchange(waiters_, {})) {
    if (jobs_.owned(waiter.partition) == nullptr) {
      context_.Refuse(waiter.asker, Context::NotOwned());
    } else if (HasCaughtUp(waiter)) {
      done.push_back(std::move(waiter.asker));
    } else {
      waiters_.push_back(std::move(waiter));
    }
  }
  if (!waiters_.empty()) timer_.Start(kPollEvery, [this] { Poll(); });
  if (done.empty()) return;
  // It is a checkpoint that expires succeeded jobs.
  context_.committer.Checkpoint([this, done = std::move(done)] {
    for (const Asker& asker : done) context_.Tell(asker, {});
  });
}

}  // namespace gyre
