// What all parts of the job engine work with. Like them, it is used on the loop's thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "kernel/loop.h"
#include "kernel/task.h"
#include "services/engine/commit/committer.h"
#include "services/engine/commit/replies.h"
#include "services/engine/commit/settings.h"
#include "services/metrics/kernel_stats.h"
#include "services/metrics/kind_registry.h"
#include "services/protocol/reports.h"
#include "services/protocol/times.h"
#include "services/routing/replier.h"
#include "services/routing/requester.h"
#include "services/store/actors/store.h"

namespace gyre {

// A wall clock that goes back by more than this has been corrected, and what was dated by it
// follows. A smaller step is waited out, so that no schedule runs twice. cron draws the same line.
inline constexpr absl::Duration kClockCorrection = absl::Hours(3);

// The wall clock can step, so nothing that waits for it sleeps longer than this.
inline constexpr absl::Duration kCheckWallClockEvery = absl::Seconds(1);

// What an engine is handed. All of it must outlive the engine.
struct Surroundings {
  Router& router;
  KernelStats& stats;
  KindRegistry& kinds;
  Settings settings;
  std::function<absl::Time()> clock = absl::Now;
  // Gives a handler's traceback from its code addresses. It may be null.
  std::function<Task<std::string>(std::vector<uintptr_t>)> describe_site = nullptr;
};

struct Context : Surroundings {
  // While one exists, both clocks stand still. That spares a batch's jobs a reading each, and gives
  // them consecutive ticks, which the store keeps as a range.
  class Instant {
   public:
    explicit Instant(Context& context) : context_(context), outer_(context.instant_) {
      context_.instant_ = {context.NowUs(), context.NowNs()};
    }
    Instant(const Instant&) = delete;
    Instant& operator=(const Instant&) = delete;
    ~Instant() { context_.instant_ = outer_; }

   private:
    Context& context_;
    const std::optional<std::pair<uint64_t, int64_t>> outer_;
  };

  Context(Surroundings surroundings, Service& engine, Store& store)
      : Surroundings(std::move(surroundings)), engine(engine), store(store) {}

  // By the loop's clock.
  int64_t NowNs() const { return instant_.has_value() ? instant_->second : loop.NowNs(); }
  // By the wall clock.
  uint64_t NowUs() {
    if (instant_.has_value()) return instant_->first;
    const uint64_t now_us = std::max<int64_t>(absl::ToUnixMicros(clock()), 0);
    const bool corrected = now_us + correction_us_ < latest_us_;
    if (corrected) ++corrections_;
    if (corrected || now_us > latest_us_) latest_us_ = now_us;
    return now_us;
  }
  // How often the wall clock has been corrected since the engine started.
  uint64_t ClockCorrections() {
    NowUs();
    return corrections_;
  }

  uint64_t NextTick() { return committer.NextTick(NowUs()); }
  // The present, for measuring the time since a tick.
  uint64_t CurrentTick() { return committer.TickAt(NowUs()); }

  // Sends the reply once all that it could show is durable.
  void Tell(const Asker& asker, internal::Reply reply) {
    replies.Add(asker, Reply{std::move(reply)});
  }

  // Says that the answer will take a while. A router may hold other requests, even those that the
  // answer depends on, until this one has had a reply.
  void TellUnderWay(const Asker& asker) {
    internal::Reply reply;
    reply.set_more(true);
    Tell(asker, std::move(reply));
  }

  // NotOwned has the asker try the partition's owner again.
  void Refuse(const Asker& asker, const absl::Status& error) {
    Tell(asker, error == NotOwned() ? RetryReply(0) : ErrorReply(0, error));
  }
  static absl::Status NotOwned() { return absl::UnavailableError(""); }

  Service& engine;
  Loop& loop = engine.loop();
  Store& store;
  Committer committer{engine, store};
  Replies replies{committer};

 private:
  const uint64_t correction_us_ = Micros(kClockCorrection);
  uint64_t latest_us_ = 0;
  uint64_t corrections_ = 0;
  std::optional<std::pair<uint64_t, int64_t>> instant_;
};

}  // namespace gyre
