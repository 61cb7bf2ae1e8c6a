// What all parts of the job engine work with. Like them, it is used on the loop's thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/time/clock.h"
#include "kernel/loop.h"
#include "services/engine/commit/committer.h"
#include "services/engine/commit/replies.h"
#include "services/engine/commit/settings.h"
#include "services/metrics/kernel_stats.h"
#include "services/metrics/kind_registry.h"
#include "services/protocol/reports.h"
#include "services/protocol/times.h"
#include "services/routing/replier.h"
#include "services/routing/router.h"
#include "services/store/store.h"

namespace gyre {

// A wall clock that goes back by more than this has been corrected, and what was dated by it
// follows. A smaller step is waited out, so that no schedule runs twice. cron draws the same line.
inline constexpr absl::Duration kClockCorrection = absl::Hours(3);

// What an engine is handed. All of it must outlive the engine.
struct Surroundings {
  Loop& loop;
  Store& store;
  Router& router;
  KernelStats& stats;
  KindRegistry& kinds;
  Settings settings;
  std::function<absl::Time()> clock = absl::Now;
};

struct Context : Surroundings {
  explicit Context(Surroundings surroundings)
      : Surroundings(std::move(surroundings)), committer(loop, store) {}

  uint64_t NowUs() {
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
  void Tell(Asker asker, const internal::Reply& reply) { replies.Add(std::move(asker), reply); }

  // NotOwned has the asker try the partition's owner again.
  void Refuse(Asker asker, const absl::Status& error) {
    Tell(std::move(asker), error == NotOwned() ? RetryReply(0) : ErrorReply(0, error));
  }
  static absl::Status NotOwned() { return absl::UnavailableError(""); }

  Committer committer;
  Replies replies{committer};

 private:
  const uint64_t correction_us_ = Micros(kClockCorrection);
  uint64_t latest_us_ = 0;
  uint64_t corrections_ = 0;
};

}  // namespace gyre
